/**
 * Lends each version of a model to two replicas at once, through stages. A replica serves one
 * version, which is larger than its budget, until the next has arrived.
 */
@NullMarked
package io.tensorferry.examples.lending;

import org.jspecify.annotations.NullMarked;
