/** A client streams batches through a server, which scales each in place. */
@NullMarked
package io.tensorferry.examples.streams;

import org.jspecify.annotations.NullMarked;
