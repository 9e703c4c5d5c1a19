/**
 * {@code demo}: sends a model to a second process, compares the copy, and times its way from memory
 * to memory.
 *
 * <p>May use: {@code io.tensorferry.cli.files}, {@code io.tensorferry.cli.support}.
 */
@NullMarked
package io.tensorferry.cli.demo;

import org.jspecify.annotations.NullMarked;
