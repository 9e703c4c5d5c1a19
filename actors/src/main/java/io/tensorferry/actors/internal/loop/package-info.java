/**
 * Time, polling and work off the loop. Not for users.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.actors.internal.loop;

import org.jspecify.annotations.NullMarked;
