/**
 * An embedding server with one actor for each client. It checks who connects, and gives its replies
 * away, so it keeps no record of them.
 */
@NullMarked
package io.tensorferry.examples.embeddings;

import org.jspecify.annotations.NullMarked;
