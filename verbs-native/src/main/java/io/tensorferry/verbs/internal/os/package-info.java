/**
 * What the other packages need of the operating system: native calls at all, closing a descriptor,
 * and the user of a socket.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.verbs.internal.os;

import org.jspecify.annotations.NullMarked;
