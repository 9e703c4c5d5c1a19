/** Starts an example's processes and judges their results. */
@NullMarked
package io.tensorferry.examples.runner;

import org.jspecify.annotations.NullMarked;
