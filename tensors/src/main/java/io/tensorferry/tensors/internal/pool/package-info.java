/**
 * The memory behind tensors: its allocation, its lifetime, the budgets that it counts against, and
 * the search for leaks.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.tensors.internal.pool;

import org.jspecify.annotations.NullMarked;
