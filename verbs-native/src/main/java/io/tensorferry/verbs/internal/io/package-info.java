/**
 * Waiting for sockets and native descriptors: the I/O half of an event loop.
 *
 * <p>May use: {@code io.tensorferry.verbs.internal}, {@code io.tensorferry.verbs.internal.memory},
 * {@code io.tensorferry.verbs.internal.os}.
 */
@NullMarked
package io.tensorferry.verbs.internal.io;

import org.jspecify.annotations.NullMarked;
