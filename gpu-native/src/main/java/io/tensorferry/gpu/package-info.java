/**
 * AMD code objects: what one holds, and its loader. With this module on the class path, {@code
 * TensorDevice} also finds CUDA and HSA devices.
 */
@NullMarked
package io.tensorferry.gpu;

import org.jspecify.annotations.NullMarked;
