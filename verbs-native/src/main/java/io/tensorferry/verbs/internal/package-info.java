/**
 * One small verbs API: reliable-connected queue pairs that carry SEND and RECV. Not for users.
 *
 * <p>Methods say which thread calls them. "On the loop" is the one thread that runs a channel; such
 * a method never blocks, and those on the data path allocate nothing. "Off the loop" methods may
 * block. A channel never makes two calls on one fabric's objects at once, except for registration.
 *
 * <p>May use: {@code io.tensorferry.verbs.internal.memory}.
 */
@NullMarked
package io.tensorferry.verbs.internal;

import org.jspecify.annotations.NullMarked;
