/**
 * What describes a tensor: its element type and its shape.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.protocol;

import org.jspecify.annotations.NullMarked;
