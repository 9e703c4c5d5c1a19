/**
 * The doctor's checks of this host. Not for users.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.actors.internal.host;

import org.jspecify.annotations.NullMarked;
