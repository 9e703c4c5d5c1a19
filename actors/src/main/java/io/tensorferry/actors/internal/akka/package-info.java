/**
 * The loop as a dispatcher, the mailbox, and what becomes of messages to stopped actors. Not for
 * users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.bootstrap}, {@code
 * io.tensorferry.actors.internal.scope}, {@code io.tensorferry.actors.internal.loop}.
 */
@NullMarked
package io.tensorferry.actors.internal.akka;

import org.jspecify.annotations.NullMarked;
