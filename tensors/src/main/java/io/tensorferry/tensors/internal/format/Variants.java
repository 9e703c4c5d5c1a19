package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Picks among the versions of the same weights in a folder, such as {@code model.safetensors} and
 * {@code model.fp16.safetensors}, under the names that Transformers and Diffusers give them.
 */
final class Variants {
  private static final String PLAIN = "";
  private static final String TAG = "(?:\\.([A-Za-z][\\w-]*?))??";
  private static final String SHARD = "(?:-[0-9]{5}-of-[0-9]{5})?";

  /** The first group is the stem, and the second the tag. */
  private static final Pattern WEIGHTS =
      Pattern.compile("(.+?)" + SHARD + TAG + SHARD + "\\.safetensors");

  /** Older releases of Diffusers put the tag before "index". */
  private static final Pattern INDEX =
      Pattern.compile("(.+?)\\.safetensors" + TAG + "\\.index" + TAG + "\\.json");

  /** These mark a variant by themselves. Another tag may name a part, as {@code encoder} does. */
  private static final Pattern USUAL_TAG =
      Pattern.compile("(?i)(fp|bf|nf|int)[0-9]+(_e[0-9]m[0-9]\\w*)?|(non[_-])?ema");

  /** The variants that the folder has, less the plain one. */
  final SortedSet<String> names = new TreeSet<>();

  /** The files and indexes that do not belong to the variant that was picked. */
  final Set<Path> passedOver = new HashSet<>();

  private final FolderScan scan;
  private final Set<Path> indexes;
  private final @Nullable String wanted;

  private Variants(FolderScan scan, @Nullable String wanted) {
    this.scan = scan;
    this.wanted = wanted;
    indexes = new HashSet<>(scan.indexes);
  }

  /** Each set of weights gives the wanted variant, or else its plain or its only one. */
  static Variants pick(Path folder, FolderScan scan, @Nullable String wanted) throws IOException {
    Variants variants = new Variants(scan, wanted);
    Map<Path, Map<String, List<Path>>> byStem = new LinkedHashMap<>();
    scan.indexes.forEach(file -> sort(file, INDEX, byStem));
    scan.tensorFiles.forEach(file -> sort(file, WEIGHTS, byStem));
    for (Map.Entry<Path, Map<String, List<Path>>> weights : byStem.entrySet()) {
      variants.pickOne(weights.getKey(), weights.getValue());
    }
    if (wanted != null && !variants.names.contains(wanted)) {
      throw FileErrors.at(
          folder,
          "it has no variant "
              + Text.quote(wanted)
              + (variants.names.isEmpty()
                  ? ", nor any other: name none"
                  : ": choose one of " + Text.reason(String.join(", ", variants.names))));
    }
    return variants;
  }

  private static void sort(Path file, Pattern form, Map<Path, Map<String, List<Path>>> byStem) {
    Matcher name = form.matcher(String.valueOf(file.getFileName()));
    if (name.matches()) {
      String tag = name.group(2) != null ? name.group(2) : name.group(name.groupCount());
      byStem
          .computeIfAbsent(file.resolveSibling(name.group(1)), stem -> new TreeMap<>())
          .computeIfAbsent(tag == null ? PLAIN : tag, key -> new ArrayList<>())
          .add(file);
    }
  }

  private void pickOne(Path stem, Map<String, List<Path>> byTag) throws IOException {
    SortedSet<String> found = variantsAmong(byTag);
    if (found.isEmpty()) {
      return;
    }
    names.addAll(found);
    boolean hasPlain = byTag.containsKey(PLAIN);
    boolean hasWanted = wanted != null && found.contains(wanted);
    if (!hasWanted && !hasPlain && found.size() > 1) {
      throw FileErrors.at(
          stem,
          "these weights come only as variants: choose one of "
              + Text.reason(String.join(", ", found)));
    }
    String picked = wanted != null && hasWanted ? wanted : hasPlain ? PLAIN : found.first();
    Set<Path> kept = new HashSet<>();
    Set<Path> dropped = new HashSet<>();
    byTag.forEach(
        (tag, files) -> {
          boolean isRival = !tag.equals(picked) && (tag.equals(PLAIN) || found.contains(tag));
          (isRival ? dropped : kept).addAll(files);
        });
    passedOver.addAll(dropped);
    if (dropped.stream().anyMatch(indexes::contains)) {
      // An index stands for its whole directory, and so does what takes its place.
      scan.tensorFiles.stream()
          .filter(
              file ->
                  file.resolveSibling("").equals(stem.resolveSibling("")) && !kept.contains(file))
          .forEach(passedOver::add);
    }
  }

  private SortedSet<String> variantsAmong(Map<String, List<Path>> byTag) throws IOException {
    SortedSet<String> found = new TreeSet<>();
    byTag.forEach(
        (tag, files) -> {
          if (USUAL_TAG.matcher(tag).matches()
              || (byTag.size() == 1 && tag.equals(wanted))
              || files.stream().anyMatch(indexes::contains)) {
            found.add(tag);
          }
        });
    if (byTag.size() > 1
        && byTag.keySet().stream().anyMatch(tag -> !tag.equals(PLAIN) && !found.contains(tag))) {
      found.addAll(tagsThatShareATensor(byTag));
    }
    found.remove(PLAIN);
    return found;
  }

  private Set<String> tagsThatShareATensor(Map<String, List<Path>> byTag) throws IOException {
    Set<String> sharing = new HashSet<>();
    Map<String, String> tagOfTensor = new HashMap<>();
    for (Map.Entry<String, List<Path>> files : byTag.entrySet()) {
      for (Path file : files.getValue()) {
        if (indexes.contains(file)) {
          continue;
        }
        try (Catalog listed = Catalog.ofFile(file, null)) {
          for (String tensor : listed.tensors.keySet()) {
            String other = tagOfTensor.putIfAbsent(tensor, files.getKey());
            if (other != null && !other.equals(files.getKey())) {
              sharing.addAll(List.of(other, files.getKey()));
            }
          }
        }
      }
    }
    return sharing;
  }
}
