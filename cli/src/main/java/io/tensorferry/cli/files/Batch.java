package io.tensorferry.cli.files;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import java.util.stream.Stream;

/** Files and folders that a sender has collected to go together. */
final class Batch {
  private final String folder;
  private final StringJoiner sources = new StringJoiner("\0");
  private final List<Manifest.Entry> others = new ArrayList<>();
  private final List<CheckedFile> tensorFiles = new ArrayList<>();
  private final List<CheckedFile> companions = new ArrayList<>();
  private final List<CheckedFile> indexes = new ArrayList<>();
  private boolean whole;

  /** For one folder, or with an empty name for what goes directly in the receiver's directory. */
  Batch(String folder) {
    this.folder = folder;
  }

  /** Of one file, which a rerun goes on with wherever it then lies. */
  static Batch of(CheckedFile file) {
    Batch batch = new Batch("");
    batch.sources.add(file.name());
    batch.add(file);
    return batch;
  }

  void addSource(Path path, boolean isFolder) {
    sources.add(path.toAbsolutePath().normalize().toString());
    whole |= isFolder;
  }

  void add(CheckedFile file) {
    if (WeightNames.isIndex(file.name())) {
      indexes.add(file);
    } else {
      (file.kind() == FileKind.COMPANION ? companions : tensorFiles).add(file);
    }
  }

  /** A folder, before what is in it, or a name or a pattern that is excluded. */
  void add(Manifest.Entry entry) {
    others.add(entry);
  }

  /** Tensor files first and indexes last, so that an index never appears before its shards. */
  List<CheckedFile> files() {
    return Stream.of(tensorFiles, companions, indexes).flatMap(List::stream).toList();
  }

  /** Whether its files belong together. Any others are stored one by one. */
  boolean isOneUnit() {
    return whole
        || !others.isEmpty()
        || (files().size() > 1
            && files().stream().map(CheckedFile::name).anyMatch(WeightNames::isModel));
  }

  Manifest manifest() {
    List<Manifest.Entry> entries = new ArrayList<>(others);
    files().forEach(file -> entries.add(file.entry()));
    return new Manifest(folder, whole, Sha256.of(sources.toString()), entries);
  }
}
