/** The provider for RDMA NICs: the system's libibverbs, loaded at run time through JNA. */
@NullMarked
package io.tensorferry.verbs.internal.ibverbs;

import org.jspecify.annotations.NullMarked;
