/**
 * A sender that overfills its queue and resumes with no gap, and a receiver that runs on the event
 * loop with two buffers of its own.
 */
@NullMarked
package io.tensorferry.examples.backpressure;

import org.jspecify.annotations.NullMarked;
