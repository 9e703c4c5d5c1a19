/**
 * Native memory: mappings, their lifetime, and unchecked access by address.
 *
 * <p>May use: {@code io.tensorferry.verbs.internal.gpu}, {@code io.tensorferry.verbs.internal.os}.
 */
@NullMarked
package io.tensorferry.verbs.internal.memory;

import org.jspecify.annotations.NullMarked;
