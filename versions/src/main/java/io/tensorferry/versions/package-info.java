/** Versions of a model: publish once, and every replica switches whole. */
@NullMarked
package io.tensorferry.versions;

import org.jspecify.annotations.NullMarked;
