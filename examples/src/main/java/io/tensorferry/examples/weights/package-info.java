/**
 * On Akka Cluster, a trainer broadcasts versions of a safetensors model to three replicas, which
 * swap them in while they serve. A replica that joins late fetches the current version. In {@code
 * weights-python} the trainer is a Python program, and a gateway is its member.
 */
@NullMarked
package io.tensorferry.examples.weights;

import org.jspecify.annotations.NullMarked;
