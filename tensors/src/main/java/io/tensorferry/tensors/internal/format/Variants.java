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
  private static final String SUFFIX = ".safetensors";
  private static final Pattern SHARD = Pattern.compile("-[0-9]{5}-of-[0-9]{5}");

  /** The stem, and the tag. Older releases of Diffusers put that before "index". */
  private static final Pattern INDEX =
      Pattern.compile("(.+?)\\.safetensors(?:\\.(.+))?\\.index(?:\\.(.+))?\\.json");

  /** A last part that can be a tag where no plain file shows it, unlike that of {@code v1.5}. */
  private static final Pattern LAST_TAG = Pattern.compile("(?<=.)\\.[A-Za-z][\\w-]*$");

  /** These mark a variant by themselves. Another tag may name a part, as {@code encoder} does. */
  private static final Pattern USUAL_TAG =
      Pattern.compile("(?i)(fp|bf|nf|int)[0-9]+(_e[0-9]m[0-9]\\w*)?|(non[_-])?ema");

  /** The variants that the folder has, less the plain one. */
  final SortedSet<String> names = new TreeSet<>();

  /** The files and indexes that do not belong to the variant that was picked. */
  final Set<Path> passedOver = new HashSet<>();

  private final Map<Path, Map<String, List<Path>>> byStem = new LinkedHashMap<>();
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
    scan.indexes.forEach(variants::addIndex);
    variants.addWeights();
    for (Map.Entry<Path, Map<String, List<Path>>> weights : variants.byStem.entrySet()) {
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

  private void addIndex(Path file) {
    Matcher name = INDEX.matcher(String.valueOf(file.getFileName()));
    if (name.matches()) {
      String tag = name.group(2) != null ? name.group(2) : name.group(3);
      add(file, name.group(1), tag == null ? PLAIN : tag);
    }
  }

  private void addWeights() {
    Map<Path, String> bases = new LinkedHashMap<>();
    Set<Path> present = new HashSet<>();
    for (Path file : scan.tensorFiles) {
      String name = SHARD.matcher(String.valueOf(file.getFileName())).replaceAll("");
      if (name.endsWith(SUFFIX)) {
        String base = name.substring(0, name.length() - SUFFIX.length());
        bases.put(file, base);
        if (!USUAL_TAG.matcher(base.substring(base.lastIndexOf('.') + 1)).matches()) {
          present.add(file.resolveSibling(base));
        }
      }
    }
    Set<Path> stems = new HashSet<>();
    bases.forEach((file, base) -> stems.add(file.resolveSibling(stemOf(file, base, present))));
    bases.forEach(
        (file, base) -> {
          String stem =
              stems.contains(file.resolveSibling(base)) ? base : stemOf(file, base, present);
          add(file, stem, stem.equals(base) ? PLAIN : base.substring(stem.length() + 1));
        });
  }

  /** Stems and tags may both have dots, so the plain file beside this one shows where they meet. */
  private static String stemOf(Path file, String base, Set<Path> present) {
    for (int dot = base.lastIndexOf('.'); dot > 0; dot = base.lastIndexOf('.', dot - 1)) {
      if (present.contains(file.resolveSibling(base.substring(0, dot)))) {
        return base.substring(0, dot);
      }
    }
    return LAST_TAG.matcher(base).replaceFirst("");
  }

  private void add(Path file, String stem, String tag) {
    byStem
        .computeIfAbsent(file.resolveSibling(stem), key -> new TreeMap<>())
        .computeIfAbsent(tag, key -> new ArrayList<>())
        .add(file);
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
