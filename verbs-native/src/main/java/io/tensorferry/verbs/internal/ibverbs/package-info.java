/**
 * The provider for RDMA NICs: the system's libibverbs, loaded at run time through JNA.
 *
 * <p>May use: {@code io.tensorferry.verbs.internal}, {@code io.tensorferry.verbs.internal.gpu},
 * {@code io.tensorferry.verbs.internal.memory}, {@code io.tensorferry.verbs.internal.os}.
 */
@NullMarked
package io.tensorferry.verbs.internal.ibverbs;

import org.jspecify.annotations.NullMarked;
