/**
 * The {@code tcp} provider, and the bootstrap connection of every channel. {@code
 * docs/contributing/tcp-framing.md} specifies the bytes.
 *
 * <p>May use: {@code io.tensorferry.verbs.internal}, {@code io.tensorferry.verbs.internal.memory},
 * {@code io.tensorferry.verbs.internal.soft}.
 */
@NullMarked
package io.tensorferry.verbs.internal.tcp;

import org.jspecify.annotations.NullMarked;
