/**
 * Who a peer is: secrets, certificates and local users. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.internal.config}, {@code
 * io.tensorferry.actors.internal.loop}.
 */
@NullMarked
package io.tensorferry.actors.internal.security;

import org.jspecify.annotations.NullMarked;
