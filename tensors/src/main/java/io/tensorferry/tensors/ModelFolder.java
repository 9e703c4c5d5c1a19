package io.tensorferry.tensors;

import io.tensorferry.tensors.internal.format.FolderScan;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The files that make up a model's folder, for a program that copies one. {@link TensorFile} reads
 * its tensors. Every path starts with the folder's, as it was given. Immutable.
 */
public final class ModelFolder {
  private final List<Path> tensorFiles;
  private final List<Path> companions;
  private final Map<Path, String> leftOut;

  private ModelFolder(FolderScan scan, Set<Path> tensorFiles) {
    List<Path> others = new ArrayList<>(scan.companions);
    others.addAll(scan.indexes);
    this.tensorFiles = List.copyOf(tensorFiles);
    companions = List.copyOf(others);
    leftOut = Collections.unmodifiableMap(scan.leftOut);
  }

  /**
   * Walks a folder and those in it, following symbolic links, and checks each index against its
   * shards. It blocks.
   *
   * @throws IOException if there is no tensor file, or a part is missing: a shard, a link's target,
   *     or what a Git LFS pointer stands for
   */
  public static ModelFolder scan(Path folder) throws IOException {
    FolderScan scan = FolderScan.of(folder);
    Set<Path> tensorFiles = new LinkedHashSet<>(scan.tensorFiles);
    for (Path index : scan.indexes) {
      try (TensorFile model = TensorFile.open(index, TensorFile.Format.INDEX)) {
        // A shard counts even under a hidden name.
        for (Path shard : model.files()) {
          if (!shard.equals(index) && tensorFiles.add(shard)) {
            scan.leftOut.remove(shard);
          }
        }
      }
    }
    return new ModelFolder(scan, tensorFiles);
  }

  /**
   * The safetensors, {@code .npy} and {@code .npz} files. Opening one may still find it damaged.
   */
  public List<Path> tensorFiles() {
    return tensorFiles;
  }

  /** The small files beside them, such as the configuration and the tokenizer. Indexes are last. */
  public List<Path> companions() {
    return companions;
  }

  /** What is neither, each with the reason for people: hidden, large, or in another format. */
  public Map<Path, String> leftOut() {
    return leftOut;
  }
}
