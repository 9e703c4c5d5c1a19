/** Measurements, which the scripts in {@code benchmarks/} run. Not an API. */
@NullMarked
package io.tensorferry.benchmarks;

import org.jspecify.annotations.NullMarked;
