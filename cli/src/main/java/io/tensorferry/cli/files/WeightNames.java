package io.tensorferry.cli.files;

import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * Knows, by their names, which old files a loader would take instead of new weights or with them.
 * Transformers tries a single file and then an index, safetensors before pickles. Others, and
 * {@code TensorFile}, take every file with an extension.
 */
final class WeightNames {
  private static final String SAFETENSORS = "safetensors";
  private static final Pattern NAME =
      Pattern.compile(
          "(?s)([^.].*)\\.(safetensors|bin|pt|pth|ckpt|gguf|h5|msgpack|onnx|np[yz])([._]data)?"
              + "(\\.index(\\.\\w+)?\\.json)?");
  private static final Pattern SHARD = Pattern.compile("-[0-9]{1,9}-of-([0-9]{1,9})");
  private static final Pattern USUAL =
      Pattern.compile("(?s)((diffusion_)?(pytorch_|tf_|flax_)?model|consolidated)(\\..*)?");

  /** What a trainer saves beside the weights, and loaders know to pass over. */
  private static final Pattern TRAINING =
      Pattern.compile("training_args|optimizer|scheduler|scaler|rng_state.*");

  /**
   * @param model the name without its shard number and extension, but with its variant
   * @param layout "single", "index", or the number of shards
   */
  private record Part(String folder, String model, String extension, String layout) {
    /** The same for every variant and every framework's usual name. */
    String family() {
      return folder + "/" + (USUAL.matcher(model).matches() ? "model" : model);
    }

    boolean isShard() {
      return !layout.equals("single") && !layout.equals("index");
    }
  }

  private final Set<Part> parts = new HashSet<>();
  private final Set<String> families = new HashSet<>();
  private final Set<String> folders = new HashSet<>();
  private final Set<String> extensions = new HashSet<>();

  /** Of the names of the new files. */
  WeightNames(Collection<String> names) {
    for (String name : names) {
      Part part = parse(name);
      if (part != null) {
        families.add(part.family());
        folders.add(part.folder());
        extensions.add(part.folder() + "/" + part.extension());
        parts.add(part);
      }
    }
  }

  static boolean isIndex(String name) {
    Part part = name.toLowerCase(Locale.ROOT).endsWith(".json") ? parse(name) : null;
    return part != null && part.layout().equals("index");
  }

  /** Whether it is a shard, an index, or has a name that loaders look for. */
  static boolean isModel(String name) {
    Part part = parse(name);
    return part != null
        && (!part.layout().equals("single") || USUAL.matcher(part.model()).matches());
  }

  static String refusal(List<String> leftOvers, String remedy) {
    return "old files would load instead of the new weights, or with them: "
        + Names.list(leftOvers)
        + ": "
        + remedy;
  }

  /** Whether some shards come without their index, and so perhaps without the others. */
  boolean mayBeIncomplete() {
    return parts.stream()
        .anyMatch(
            part ->
                part.isShard()
                    && !parts.contains(
                        new Part(part.folder(), part.model(), part.extension(), "index")));
  }

  /**
   * For a file that a whole folder lacks. If the folder is a {@code newVersion}, and no addition to
   * what is there, any file of the same type as new weights counts too.
   */
  boolean clashInFolder(String oldName, boolean newVersion) {
    Part old = parse(oldName);
    return old != null
        && (families.contains(old.family())
            || (old.extension().equals(SAFETENSORS) && folders.contains(old.folder()))
            || (newVersion && extensions.contains(old.folder() + "/" + old.extension())));
  }

  /** For a file that the source may have too: only another form of the same weights counts. */
  boolean clashByForm(String oldName) {
    Part old = parse(oldName);
    return old != null
        && families.contains(old.family())
        && parts.stream().anyMatch(part -> part.family().equals(old.family()) && clash(old, part));
  }

  private static boolean clash(Part old, Part fresh) {
    if (!old.extension().equals(fresh.extension())) {
      return old.extension().equals(SAFETENSORS)
          && fresh.extension().equals("bin")
          && old.model().equals(fresh.model().replaceFirst("^pytorch_", ""));
    }
    boolean shardAndIndex =
        (old.isShard() && fresh.layout().equals("index"))
            || (fresh.isShard() && old.layout().equals("index"));
    return old.model().equals(fresh.model())
        && !old.layout().equals(fresh.layout())
        && !shardAndIndex;
  }

  private static @Nullable Part parse(String name) {
    Matcher file = NAME.matcher(Names.last(name).toLowerCase(Locale.ROOT));
    if (!file.matches() || TRAINING.matcher(file.group(1)).matches()) {
      return null;
    }
    Matcher shard = SHARD.matcher(file.group(1));
    String layout = file.group(4) != null ? "index" : shard.find() ? shard.group(1) : "single";
    String model = shard.replaceFirst("") + Objects.requireNonNullElse(file.group(5), "");
    return new Part(Names.parent(name), model, file.group(2), layout);
  }
}
