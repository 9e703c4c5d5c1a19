/**
 * Tensor channels for Akka Typed. Start at {@link io.tensorferry.actors.Tensorferry}; {@link
 * io.tensorferry.actors.Channel} has the commands and events.
 */
@NullMarked
package io.tensorferry.actors;

import org.jspecify.annotations.NullMarked;
