/**
 * Tensor channels as Akka Streams. Start at {@link io.tensorferry.streams.TensorStreams}.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.streams;

import org.jspecify.annotations.NullMarked;
