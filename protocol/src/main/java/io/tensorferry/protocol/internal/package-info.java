/** The wire format, as {@code docs/protocol.md} states it. Not for users. */
@NullMarked
package io.tensorferry.protocol.internal;

import org.jspecify.annotations.NullMarked;
