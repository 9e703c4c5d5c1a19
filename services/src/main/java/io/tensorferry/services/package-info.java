/**
 * A server, a client over replicas, and Python workers.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.services;

import org.jspecify.annotations.NullMarked;
