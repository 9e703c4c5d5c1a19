/**
 * The {@code tcp} provider, and the bootstrap connection of every channel. {@code
 * docs/tcp-framing.md} specifies the bytes.
 */
@NullMarked
package io.tensorferry.verbs.internal.tcp;

import org.jspecify.annotations.NullMarked;
