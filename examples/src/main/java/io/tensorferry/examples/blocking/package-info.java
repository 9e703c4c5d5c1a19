/** The smallest sender and receiver, with no actors. */
@NullMarked
package io.tensorferry.examples.blocking;

import org.jspecify.annotations.NullMarked;
