/**
 * {@code demo}: sends a model to a second process, and compares the copy.
 *
 * <p>May use: {@code io.tensorferry.cli.files}, {@code io.tensorferry.cli.support}.
 */
@NullMarked
package io.tensorferry.cli.demo;

import org.jspecify.annotations.NullMarked;
