package io.tensorferry.cli.files;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** The formats of the file protocol, which has their names in lower case. */
enum FileKind {
  SAFETENSORS(TensorFile.Format.SAFETENSORS),
  NPY(TensorFile.Format.NPY),
  NPZ(TensorFile.Format.NPZ),
  /** Any other file, whose bytes are only carried. */
  COMPANION(null);

  private final TensorFile.@Nullable Format format;

  FileKind(TensorFile.@Nullable Format format) {
    this.format = format;
  }

  static FileKind of(TensorFile.Format format) {
    return format == TensorFile.Format.INDEX ? COMPANION : valueOf(format.name());
  }

  static FileKind named(String wireName) {
    for (FileKind kind : values()) {
      if (kind.wireName().equals(wireName)) {
        return kind;
      }
    }
    throw new Failure("the format `" + wireName + "` is unknown: upgrade the receiver");
  }

  String wireName() {
    return name().toLowerCase(Locale.ROOT);
  }

  /** Fails unless a stranger's file has this format. Null for a companion. */
  @Nullable TensorFile open(Path file) throws IOException {
    return format == null ? null : TensorFile.open(file, format);
  }
}
