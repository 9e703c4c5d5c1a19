/** The event loop, and how Akka runs on it. Not for users. */
@NullMarked
package io.tensorferry.actors.internal;

import org.jspecify.annotations.NullMarked;
