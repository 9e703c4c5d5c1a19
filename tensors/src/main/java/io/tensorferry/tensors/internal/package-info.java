/** The memory behind tensors: its allocation, lifetime and layout. Not for users. */
@NullMarked
package io.tensorferry.tensors.internal;

import org.jspecify.annotations.NullMarked;
