package io.tensorferry.tensors;

import io.tensorferry.tensors.internal.format.NumPyWriter;
import io.tensorferry.tensors.internal.format.TensorBytes;
import java.io.IOException;
import java.nio.file.Path;
import java.util.zip.ZipEntry;

/**
 * Writes NumPy's {@code .npy} and {@code .npz} files, which {@link TensorFile} reads.
 *
 * <p>What is written stays the caller's. A file is replaced in one step once it is whole and
 * synced, so a failure leaves what was there. Every method is safe on any thread but blocks, and
 * throws {@link IllegalArgumentException} for a dtype that NumPy lacks, such as {@code BF16}.
 */
public final class NumPy {
  private NumPy() {}

  /** Writes one tensor as {@code numpy.save} does. */
  public static void writeNpy(Path file, Tensor tensor) throws IOException {
    try (Tensor held = tensor.share()) {
      NumPyWriter.writeNpy(file, new TensorBytes(held.spec, held.extent));
    }
  }

  /** Writes a message's tensors as {@code numpy.savez} does. The format holds no metadata. */
  public static void writeNpz(Path file, TensorMessage message) throws IOException {
    message.whileHeld(tensors -> NumPyWriter.writeNpz(file, tensors, ZipEntry.STORED));
  }

  /** Like {@link #writeNpz}, and deflated as by {@code numpy.savez_compressed}. */
  public static void writeCompressedNpz(Path file, TensorMessage message) throws IOException {
    message.whileHeld(tensors -> NumPyWriter.writeNpz(file, tensors, ZipEntry.DEFLATED));
  }
}
