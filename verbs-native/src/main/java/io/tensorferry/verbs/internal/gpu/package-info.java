/**
 * The one interface behind which {@code gpu-native} puts CUDA and HSA.
 *
 * <p>May use: nothing else of this module.
 */
@NullMarked
package io.tensorferry.verbs.internal.gpu;

import org.jspecify.annotations.NullMarked;
