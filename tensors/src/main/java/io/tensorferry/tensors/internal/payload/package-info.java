/**
 * Where the bytes of a tensor or a message lie, and copies between such places.
 *
 * <p>May use: {@code io.tensorferry.tensors.internal.pool}.
 */
@NullMarked
package io.tensorferry.tensors.internal.payload;

import org.jspecify.annotations.NullMarked;
