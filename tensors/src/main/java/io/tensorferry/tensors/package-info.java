/** Tensors in native memory, messages of them, the pool that they come from, and tensor files. */
@NullMarked
package io.tensorferry.tensors;

import org.jspecify.annotations.NullMarked;
