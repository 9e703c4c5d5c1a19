/** What the providers that copy with the processor share: a NIC's queues and its local rules. */
@NullMarked
package io.tensorferry.verbs.internal.soft;

import org.jspecify.annotations.NullMarked;
