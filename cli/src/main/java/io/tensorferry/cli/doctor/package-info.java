/**
 * {@code doctor}: prints the library's report on this host or a peer.
 *
 * <p>May use: {@code io.tensorferry.cli.support}.
 */
@NullMarked
package io.tensorferry.cli.doctor;

import org.jspecify.annotations.NullMarked;
