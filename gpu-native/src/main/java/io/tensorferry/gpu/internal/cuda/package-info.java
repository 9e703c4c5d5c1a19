/**
 * NVIDIA GPUs, through the driver API.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.gpu.internal.cuda;

import org.jspecify.annotations.NullMarked;
