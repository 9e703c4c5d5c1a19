/**
 * Reads the settings, and refuses those that are bad or unknown. Not for users.
 *
 * <p>May use: {@code io.tensorferry.actors.ReceiveMode}.
 */
@NullMarked
package io.tensorferry.actors.internal.config;

import org.jspecify.annotations.NullMarked;
