/** The one interface behind which {@code gpu-native} puts CUDA and HSA. */
@NullMarked
package io.tensorferry.verbs.internal.gpu;

import org.jspecify.annotations.NullMarked;
