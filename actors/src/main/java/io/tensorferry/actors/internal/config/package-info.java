/**
 * Reads the settings, and refuses those that are bad or unknown. Not for users.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.actors.internal.config;

import org.jspecify.annotations.NullMarked;
