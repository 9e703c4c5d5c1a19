/** AMD GPUs and the code-object loader, over the ROCr runtime. */
@NullMarked
package io.tensorferry.gpu.internal.hsa;

import org.jspecify.annotations.NullMarked;
