/**
 * Reads and writes safetensors, {@code .npy} and {@code .npz} files, and models' folders.
 *
 * <p>May use: {@code io.tensorferry.tensors.internal.payload}, {@code
 * io.tensorferry.tensors.internal.pool}.
 */
@NullMarked
package io.tensorferry.tensors.internal.format;

import org.jspecify.annotations.NullMarked;
