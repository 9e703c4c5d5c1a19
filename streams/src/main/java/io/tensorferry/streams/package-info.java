/** Tensor channels as Akka Streams. Start at {@link io.tensorferry.streams.TensorStreams}. */
@NullMarked
package io.tensorferry.streams;

import org.jspecify.annotations.NullMarked;
