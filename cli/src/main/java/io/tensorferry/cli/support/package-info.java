/**
 * What the commands share: options, output, errors, threads, the actor system and a second process.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.cli.support;

import org.jspecify.annotations.NullMarked;
