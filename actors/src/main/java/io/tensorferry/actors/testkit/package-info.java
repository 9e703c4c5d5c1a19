/**
 * Aids for users' own tests. They need no test framework, and may block the calling thread.
 *
 * <p>May use: {@code io.tensorferry.actors}, {@code io.tensorferry.actors.direct}.
 */
@NullMarked
package io.tensorferry.actors.testkit;

import org.jspecify.annotations.NullMarked;
