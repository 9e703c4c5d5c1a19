/** Reads AMD code objects, the bundles that hold them, and the libraries that hold those. */
@NullMarked
package io.tensorferry.gpu.internal.elf;

import org.jspecify.annotations.NullMarked;
