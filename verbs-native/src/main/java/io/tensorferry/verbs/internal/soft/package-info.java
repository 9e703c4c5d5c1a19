/**
 * What the providers that copy with the processor share: a NIC's queues and its local rules.
 *
 * <p>May use: {@code io.tensorferry.verbs.internal}, {@code io.tensorferry.verbs.internal.memory}.
 */
@NullMarked
package io.tensorferry.verbs.internal.soft;

import org.jspecify.annotations.NullMarked;
