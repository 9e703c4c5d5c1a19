/**
 * The other modules' way into the public classes.
 *
 * <p>May use: {@code io.tensorferry.tensors}, {@code io.tensorferry.tensors.internal.payload}.
 */
@NullMarked
package io.tensorferry.tensors.internal;

import org.jspecify.annotations.NullMarked;
