/**
 * Voice activity detection as a service. A client asks two workers about audio frames, with many
 * requests in flight, and checks every reply against a local run of the same model.
 */
@NullMarked
package io.tensorferry.examples.inference;

import org.jspecify.annotations.NullMarked;
