/**
 * AMD code objects: what one holds, and its loader. With this module on the class path, {@code
 * TensorDevice} also finds CUDA and HSA devices.
 *
 * <p>May use: {@code io.tensorferry.gpu.internal.hsa}.
 */
@NullMarked
package io.tensorferry.gpu;

import org.jspecify.annotations.NullMarked;
