/** A JVM has Python processes run a PyTorch model, and goes on when one is killed. */
@NullMarked
package io.tensorferry.examples.pythonworkers;

import org.jspecify.annotations.NullMarked;
