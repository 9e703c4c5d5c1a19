/** Programs that teach the public API, one package each. {@code examples/run NAME} starts one. */
@NullMarked
package io.tensorferry.examples;

import org.jspecify.annotations.NullMarked;
