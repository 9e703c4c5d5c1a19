/**
 * A server, a client over replicas, and Python workers.
 *
 * <p>May use: {@code io.tensorferry.services.internal.client}.
 */
@NullMarked
package io.tensorferry.services;

import org.jspecify.annotations.NullMarked;
