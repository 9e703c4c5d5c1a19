/** A sender that rides out a receiver which keeps dropping it, and gets every batch there once. */
@NullMarked
package io.tensorferry.examples.reconnect;

import org.jspecify.annotations.NullMarked;
