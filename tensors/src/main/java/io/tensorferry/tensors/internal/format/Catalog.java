package io.tensorferry.tensors.internal.format;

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

/** Opens a file, an index or a folder, and collects where its tensors are. */
public final class Catalog implements AutoCloseable {
  public static final int MAX_OPEN_FILES = 256;

  public final Map<String, StoredTensor> tensors = new LinkedHashMap<>();
  public final Map<String, String> metadata = new LinkedHashMap<>();
  public final List<Path> files = new ArrayList<>();
  public final List<String> variants = new ArrayList<>();

  private final List<ListedFile> opened = new ArrayList<>();
  private @Nullable Content format;

  private interface Filler {
    void fill(Catalog catalog) throws IOException;
  }

  private Catalog() {}

  /** A file or an index, of the expected format or with none, of any. */
  public static Catalog ofFile(Path file, @Nullable Content expected) throws IOException {
    return filledBy(catalog -> catalog.format = catalog.addFile(file, expected, ""));
  }

  /** A folder's tensors: those of that variant or, with none, the plain ones. */
  public static Catalog ofFolder(Path folder, @Nullable String variant) throws IOException {
    return filledBy(catalog -> catalog.addFolder(folder, variant));
  }

  /** Null for a folder. */
  public @Nullable Content format() {
    return format;
  }

  @Override
  public void close() {
    opened.forEach(ListedFile::close);
  }

  private static Catalog filledBy(Filler filler) throws IOException {
    Catalog catalog = new Catalog();
    try {
      filler.fill(catalog);
      return catalog;
    } catch (IOException | RuntimeException e) {
      catalog.close();
      throw e;
    }
  }

  private Content addFile(Path file, @Nullable Content expected, String prefix) throws IOException {
    ListedFile listed = open(file);
    return listed.read(
        channel -> {
          Content found = Content.formatOf(file, channel, expected);
          if (found == Content.INDEX) {
            addShards(file, ShardIndex.read(channel), prefix);
          } else {
            for (Map.Entry<String, StoredTensor> tensor : list(listed, channel, found).entrySet()) {
              add(prefix + tensor.getKey(), tensor.getValue());
            }
          }
          files.add(file);
          return found;
        });
  }

  /** Adds what each directory's index lists or, where there is none, its tensor files. */
  private void addFolder(Path folder, @Nullable String variant) throws IOException {
    FolderScan scan = FolderScan.of(folder);
    Variants picked = Variants.pick(folder, scan, variant);
    variants.addAll(picked.names);
    Map<Path, List<Path>> indexes =
        scan.indexes.stream()
            .filter(index -> !picked.passedOver.contains(index))
            .sorted(Comparator.naturalOrder())
            .collect(
                Collectors.groupingBy(
                    index -> index.resolveSibling(""), LinkedHashMap::new, Collectors.toList()));
    for (List<Path> rivals : indexes.values()) {
      Path index = choose(rivals);
      Path model =
          scan.superseded.contains(index) ? index.resolveSibling(ShardIndex.UNSHARDED_NAME) : index;
      addFile(model, model.equals(index) ? Content.INDEX : null, prefixOf(folder, model));
    }
    Set<Path> indexed = new HashSet<>(files);
    for (Path file : scan.tensorFiles) {
      if (!indexed.contains(file)
          && !picked.passedOver.contains(file)
          && !indexes.containsKey(file.resolveSibling(""))) {
        NumberedShards.checkNeighbours(file);
        addFile(file, null, prefixOf(folder, file));
      }
    }
  }

  private ListedFile open(Path file) throws IOException {
    ListedFile listed = ListedFile.open(file, opened.size() < MAX_OPEN_FILES);
    opened.add(listed);
    return listed;
  }

  private Map<String, StoredTensor> list(ListedFile file, FileChannel channel, Content found)
      throws IOException {
    if (found == Content.NPZ) {
      return NpzReader.list(file, channel);
    }
    if (found == Content.NPY) {
      long size = channel.size();
      NpyHeader header = NpyHeader.read(ByteSource.of(channel, 0, size), size);
      return Map.of(
          NpyHeader.arrayName(String.valueOf(file.path().getFileName())),
          StoredTensor.of(file, header, each -> ByteSource.of(each, 0, size), false));
    }
    SafetensorsParser.Header header = SafetensorsParser.parse(channel);
    header.metadata().forEach(metadata::putIfAbsent);
    Map<String, StoredTensor> listed = new LinkedHashMap<>();
    long offset = header.dataOffset();
    for (Map.Entry<String, TensorSpec> tensor : header.tensors().entrySet()) {
      listed.put(tensor.getKey(), StoredTensor.at(file, offset, tensor.getValue()));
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
        channel -> list(listed, channel, Content.formatOf(shard, channel, Content.SAFETENSORS)));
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
