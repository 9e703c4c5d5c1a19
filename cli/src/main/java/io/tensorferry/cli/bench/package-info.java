/**
 * {@code bench}: times round trips and streams between two processes.
 *
 * <p>May use: {@code io.tensorferry.cli.support}.
 */
@NullMarked
package io.tensorferry.cli.bench;

import org.jspecify.annotations.NullMarked;
