/** NVIDIA GPUs, through the driver API. */
@NullMarked
package io.tensorferry.gpu.internal.cuda;

import org.jspecify.annotations.NullMarked;
