/**
 * {@code inspect}: lists the tensors or the kernels of a file.
 *
 * <p>May use: {@code io.tensorferry.cli.support}.
 */
@NullMarked
package io.tensorferry.cli.inspect;

import org.jspecify.annotations.NullMarked;
