/**
 * {@code send} and {@code receive}: the file protocol, and what each end does on its disk. The
 * sending end starts at {@code Sources} and {@code Sender}, and the receiving end at {@code
 * FileServer}, {@code Receiver} and {@code OutputDirectory}. {@code publish} and {@code follow} use
 * the same checks and commits.
 *
 * <p>May use: {@code io.tensorferry.cli.support}.
 */
@NullMarked
package io.tensorferry.cli.files;

import org.jspecify.annotations.NullMarked;
