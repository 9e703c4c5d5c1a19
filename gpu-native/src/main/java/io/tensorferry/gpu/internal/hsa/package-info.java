/**
 * AMD GPUs and the code-object loader, over the ROCr runtime.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.gpu.internal.hsa;

import org.jspecify.annotations.NullMarked;
