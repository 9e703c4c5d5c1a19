/**
 * Versions of a model: publish once, and every replica switches whole.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.versions;

import org.jspecify.annotations.NullMarked;
