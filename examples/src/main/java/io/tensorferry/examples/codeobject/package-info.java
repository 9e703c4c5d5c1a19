/** A code object and its weights, from one process to the GPU of another. */
@NullMarked
package io.tensorferry.examples.codeobject;

import org.jspecify.annotations.NullMarked;
