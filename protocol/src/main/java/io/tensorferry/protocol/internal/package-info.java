/**
 * The wire format, as {@code docs/contributing/protocol.md} states it. Not for users.
 *
 * <p>May use: {@code io.tensorferry.protocol}.
 */
@NullMarked
package io.tensorferry.protocol.internal;

import org.jspecify.annotations.NullMarked;
