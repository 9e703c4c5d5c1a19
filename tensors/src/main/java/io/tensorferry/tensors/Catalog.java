package io.tensorferry.tensors;

import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Opens the files behind a {@link TensorFile}, and collects where their tensors are. */
final class Catalog implements AutoCloseable {
  static final int MAX_OPEN_FILES = 256;

  final Map<String, StoredTensor> tensors = new LinkedHashMap<>();
  final Map<String, String> metadata = new LinkedHashMap<>();
  final List<Path> files = new ArrayList<>();

  private final List<ListedFile> opened = new ArrayList<>();

  /** Adds a file or an index, of the expected format or with none, of any. Returns its format. */
  TensorFile.Format addFile(Path file, TensorFile.@Nullable Format expected, String prefix)
      throws IOException {
    ListedFile listed = open(file);
    return listed.read(
        channel -> {
          TensorFile.Format format = formatOf(file, channel, expected);
          if (format == TensorFile.Format.INDEX) {
            addShards(file, ShardIndex.read(channel), prefix);
          } else {
            for (Map.Entry<String, StoredTensor> tensor :
                list(listed, channel, format).entrySet()) {
              add(prefix + tensor.getKey(), tensor.getValue());
            }
          }
          files.add(file);
          return format;
        });
  }

  /** Adds what each directory's index lists or, where there is none, its tensor files. */
  void addFolder(Path folder, FolderScan scan) throws IOException {
    Map<Path, List<Path>> indexes =
        scan.indexes.stream()
            .sorted(Comparator.naturalOrder())
            .collect(
                Collectors.groupingBy(
                    index -> index.resolveSibling(""), LinkedHashMap::new, Collectors.toList()));
    for (List<Path> rivals : indexes.values()) {
      Path index = choose(rivals);
      Path model =
          scan.superseded.contains(index) ? index.resolveSibling(ShardIndex.UNSHARDED_NAME) : index;
      addFile(model, null, prefixOf(folder, model));
    }
    Set<Path> indexed = new HashSet<>(files);
    for (Path file : scan.tensorFiles) {
      if (!indexed.contains(file) && !indexes.containsKey(file.resolveSibling(""))) {
        NumberedShards.checkNeighbours(file);
        addFile(file, null, prefixOf(folder, file));
      }
    }
  }

  @Override
  public void close() {
    opened.forEach(ListedFile::close);
  }

  private ListedFile open(Path file) throws IOException {
    ListedFile listed = ListedFile.open(file, opened.size() < MAX_OPEN_FILES);
    opened.add(listed);
    return listed;
  }

  static TensorFile.Format formatOf(
      Path file, FileChannel channel, TensorFile.@Nullable Format expected) throws IOException {
    Content content = expected == null ? Content.of(file, channel) : Content.of(channel);
    if (expected != null && content == Content.OTHER) {
      // Its reader says what is wrong.
      return expected;
    }
    if (content.format == null) {
      throw new IOException(content.description);
    }
    if (expected != null && content.format != expected) {
      throw new IOException(content.description + ", where the format " + expected + " is needed");
    }
    return content.format;
  }

  private Map<String, StoredTensor> list(
      ListedFile file, FileChannel channel, TensorFile.Format format) throws IOException {
    if (format == TensorFile.Format.NPZ) {
      return NpzReader.list(file, channel);
    }
    if (format == TensorFile.Format.NPY) {
      NpyHeader header = NpyHeader.read(ByteSource.of(channel, 0, channel.size()), channel.size());
      return Map.of(
          NpyHeader.arrayName(String.valueOf(file.path().getFileName())),
          StoredTensor.at(file, header.byteSize(), header.spec(), header.order()));
    }
    SafetensorsParser.Header header = SafetensorsParser.parse(channel);
    header.metadata().forEach(metadata::putIfAbsent);
    Map<String, StoredTensor> listed = new LinkedHashMap<>();
    long offset = header.dataOffset();
    for (Map.Entry<String, TensorSpec> tensor : header.tensors().entrySet()) {
      listed.put(
          tensor.getKey(),
          StoredTensor.at(file, offset, tensor.getValue(), ElementOrder.OF_TENSORS));
      offset += tensor.getValue().byteSize();
    }
    return listed;
  }

  private void addShards(Path file, ShardIndex index, String prefix) throws IOException {
    for (String name : index.shards()) {
      Path shard = ShardIndex.locate(file, name);
      for (Map.Entry<String, StoredTensor> tensor : listShard(shard).entrySet()) {
        // Of a tensor that is in two shards, the index says which counts.
        if (index.shardOfTensor().getOrDefault(tensor.getKey(), name).equals(name)) {
          add(prefix + tensor.getKey(), tensor.getValue());
        }
      }
      files.add(shard);
    }
    for (Map.Entry<String, String> entry : index.shardOfTensor().entrySet()) {
      if (!tensors.containsKey(prefix + entry.getKey())) {
        throw new IOException(
            "it puts tensor "
                + Text.quote(entry.getKey())
                + " in "
                + Text.quote(entry.getValue())
                + ", which lacks it: take the index and its shards from one version of the model");
      }
    }
  }

  private Map<String, StoredTensor> listShard(Path shard) throws IOException {
    ListedFile listed = open(shard);
    return listed.read(
        channel -> list(listed, channel, formatOf(shard, channel, TensorFile.Format.SAFETENSORS)));
  }

  private void add(String name, StoredTensor tensor) throws IOException {
    StoredTensor other = tensors.putIfAbsent(name, tensor);
    if (other != null) {
      throw FileErrors.at(
          tensor.file().path(),
          "its tensor "
              + Text.quote(name)
              + " is also in "
              + Text.reason(other.file().path().toString())
              + ": name one of the two files");
    }
  }

  private static Path choose(List<Path> indexes) throws IOException {
    Path usual = indexes.get(0).resolveSibling(ShardIndex.USUAL_NAME);
    if (indexes.size() == 1) {
      return indexes.get(0);
    }
    if (indexes.contains(usual)) {
      return usual;
    }
    throw FileErrors.at(indexes.get(0), "its folder has several indexes: name one of them");
  }

  private static String prefixOf(Path folder, Path file) {
    Path relative = folder.relativize(file);
    StringBuilder prefix = new StringBuilder();
    for (int i = 0; i < relative.getNameCount() - 1; i++) {
      prefix.append(relative.getName(i)).append('/');
    }
    return prefix.toString();
  }
}
