/** Waiting for sockets and native descriptors: the I/O half of an event loop. */
@NullMarked
package io.tensorferry.verbs.internal.io;

import org.jspecify.annotations.NullMarked;
