package io.tensorferry.tensors.internal.format;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryIteratorException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;

/** Walks a model's folder, through links, and sorts its files by what they are. */
public final class FolderScan {
  private static final long MAX_COMPANION_BYTES = 64 << 20;
  private static final int MAX_DEPTH = 32;
  private static final int MAX_ENTRIES = 1_000_000;

  /** Weights for other frameworks, which a repository often has and a download often omits. */
  private static final Pattern FOREIGN_NAME =
      Pattern.compile("(?i)\\.(bin|pt|pth|ckpt|pkl|gguf|h5|msgpack|onnx([._]data)?|ot|tflite)$");

  public final List<Path> tensorFiles = new ArrayList<>();
  public final List<Path> indexes = new ArrayList<>();
  public final List<Path> companions = new ArrayList<>();
  public final Map<Path, String> leftOut = new LinkedHashMap<>();

  /** The indexes in whose place the unsharded file beside them counts. */
  final Set<Path> superseded = new HashSet<>();

  /** The real paths of the directories that the walk is in. */
  private final List<Path> ancestors = new ArrayList<>();

  private final Map<Path, String> foreignWeights = new LinkedHashMap<>();
  private int entries;

  private FolderScan() {}

  public static FolderScan of(Path folder) throws IOException {
    Content.checkLink(folder);
    if (Files.isDirectory(folder.resolve("blobs"))
        && Files.isDirectory(folder.resolve("snapshots"))) {
      throw FileErrors.at(
          folder, "a repository of the Hugging Face cache: name a folder in its `snapshots`");
    }
    FolderScan scan = new FolderScan();
    scan.walk(folder);
    if (scan.tensorFiles.isEmpty() && scan.indexes.isEmpty()) {
      throw scan.foreignWeights.entrySet().stream()
          .map(weights -> FileErrors.at(weights.getKey(), weights.getValue()))
          .findFirst()
          .orElseGet(
              () ->
                  FileErrors.at(
                      folder, "a folder with no safetensors, .npy or .npz file: check the path"));
    }
    return scan;
  }

  private void walk(Path directory) throws IOException {
    Path real = directory.toRealPath();
    if (ancestors.stream().anyMatch(ancestor -> ancestor.startsWith(real))) {
      throw FileErrors.at(
          directory, "a symbolic link to a folder that it is in, which is a loop: remove the link");
    }
    if (ancestors.size() == MAX_DEPTH) {
      throw FileErrors.at(
          directory, "folders are nested over " + MAX_DEPTH + " deep: name an inner one");
    }
    ancestors.add(real);
    for (Path entry : list(directory)) {
      if (String.valueOf(entry.getFileName()).startsWith(".")) {
        leftOut.put(entry, "hidden");
        continue;
      }
      Content.checkLink(entry);
      if (Files.isDirectory(entry)) {
        walk(entry);
      } else if (Files.exists(entry) && !Files.isRegularFile(entry)) {
        leftOut.put(entry, "not a regular file");
      } else {
        sort(entry);
      }
    }
    ancestors.remove(ancestors.size() - 1);
  }

  private List<Path> list(Path directory) throws IOException {
    List<Path> listed = new ArrayList<>();
    try (DirectoryStream<Path> stream = Files.newDirectoryStream(directory)) {
      for (Path entry : stream) {
        if (++entries > MAX_ENTRIES) {
          throw FileErrors.at(
              directory, "the folder has over " + MAX_ENTRIES + " entries: name a part of it");
        }
        listed.add(entry);
      }
    } catch (DirectoryIteratorException e) {
      throw e.getCause();
    }
    listed.sort(null);
    return listed;
  }

  private void sort(Path file) throws IOException {
    try (FileChannel channel = Content.open(file)) {
      Content content = Content.of(file, channel);
      switch (content) {
        case SAFETENSORS, NPY, NPZ -> tensorFiles.add(file);
        case INDEX -> sortIndex(file, ShardIndex.read(channel));
        case OTHER -> sortOther(file, channel.size());
        case PYTORCH, PICKLE, GGUF, LFS_POINTER -> sortUnreadable(file, content);
      }
    } catch (IOException e) {
      throw FileErrors.at(file, e);
    }
  }

  private void sortIndex(Path file, ShardIndex index) {
    if (index.shards().stream().allMatch(shard -> isForeignShard(file, shard))) {
      leftOut.put(file, "the index of weights that are not safetensors");
    } else if (!index.isSuperseded(file)) {
      indexes.add(file);
    } else if (index.shards().stream().anyMatch(shard -> isPresent(file, shard))) {
      indexes.add(file);
      superseded.add(file);
    } else {
      leftOut.put(
          file, "an old index, whose shards " + ShardIndex.UNSHARDED_NAME + " has replaced");
    }
  }

  private void sortOther(Path file, long size) {
    if (size <= MAX_COMPANION_BYTES) {
      companions.add(file);
    } else {
      leftOut.put(
          file,
          "no tensor file, and over a companion file's " + (MAX_COMPANION_BYTES >> 20) + " MiB");
    }
  }

  private void sortUnreadable(Path file, Content content) throws IOException {
    // Any other pointer stands for a part of the model that is needed.
    if (content == Content.LFS_POINTER && !FOREIGN_NAME.matcher(file.toString()).find()) {
      throw new IOException(content.description);
    }
    leftOut.put(file, content.description);
    foreignWeights.put(file, content.description);
  }

  private static boolean isPresent(Path index, String shard) {
    try {
      return Files.exists(ShardIndex.locate(index, shard));
    } catch (IOException missing) {
      return false;
    }
  }

  private static boolean isForeignShard(Path index, String shard) {
    if (!FOREIGN_NAME.matcher(shard).find()) {
      return false;
    }
    try (FileChannel channel = Content.open(ShardIndex.locate(index, shard))) {
      return Content.of(channel) != Content.SAFETENSORS;
    } catch (IOException missing) {
      return true;
    }
  }
}
