/** Aids for users' own tests. They need no test framework, and may block the calling thread. */
@NullMarked
package io.tensorferry.actors.testkit;

import org.jspecify.annotations.NullMarked;
