package io.tensorferry.cli;

import io.tensorferry.tensors.TensorFile;
import java.util.Locale;
import org.jspecify.annotations.Nullable;

/** The formats of the file protocol, which has their names in lower case. */
enum FileKind {
  SAFETENSORS(TensorFile.Format.SAFETENSORS),
  NPY(TensorFile.Format.NPY),
  NPZ(TensorFile.Format.NPZ),
  /** Any other part of a model, such as its configuration, tokenizer or index. */
  COMPANION(null);

  /** What the file is checked as. */
  final TensorFile.@Nullable Format format;

  FileKind(TensorFile.@Nullable Format format) {
    this.format = format;
  }

  static FileKind of(TensorFile.Format format) {
    return valueOf(format.name());
  }

  static @Nullable FileKind named(String wireName) {
    for (FileKind kind : values()) {
      if (kind.wireName().equals(wireName)) {
        return kind;
      }
    }
    return null;
  }

  String wireName() {
    return name().toLowerCase(Locale.ROOT);
  }

  /**
   * A tensor's bytes can be any text, just as a companion's. So no file may become a {@code
   * .profile} or a {@code .ssh/authorized_keys}, whose readers skip the lines of a header.
   */
  boolean allows(String name) {
    String path = "/" + name.toLowerCase(Locale.ROOT);
    int hidden = path.indexOf("/.");
    return hidden < 0
        || (format != null && hidden == path.lastIndexOf('/') && path.endsWith("." + wireName()));
  }
}
