/**
 * Tensors in native memory, messages of them, the pool that they come from, and tensor files.
 *
 * <p>May use: {@code io.tensorferry.tensors.internal.format}, {@code
 * io.tensorferry.tensors.internal.payload}, {@code io.tensorferry.tensors.internal.pool}.
 */
@NullMarked
package io.tensorferry.tensors;

import org.jspecify.annotations.NullMarked;
