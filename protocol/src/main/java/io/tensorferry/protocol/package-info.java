/** What describes a tensor: its element type and its shape. */
@NullMarked
package io.tensorferry.protocol;

import org.jspecify.annotations.NullMarked;
