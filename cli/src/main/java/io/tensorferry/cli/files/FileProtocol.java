package io.tensorferry.cli.files;

import io.tensorferry.actors.Peer;
import io.tensorferry.cli.support.Failure;
import io.tensorferry.tensors.TensorMessage;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The messages of {@code send} and {@code receive}, as {@code docs/contributing/file-protocol.md}
 * has them. Other releases speak this too: add keys, which a peer ignores, and change nothing
 * within a version.
 */
final class FileProtocol {
  /** The key of the hello metadata that lists the sender's versions, separated by commas. */
  static final String VERSIONS = "tensorferry.files";

  static final String VERSION = "2";

  /** It has only files, each stored by itself. */
  static final String FIRST_VERSION = "1";

  static final String SHA256 = "sha256";
  static final int MAX_MESSAGE_BYTES = 16 << 20;

  /** The most files that this end offers, or takes, together. */
  static final int MAX_GROUP = 4096;

  static final String TYPE = "type";
  static final String WELCOME = "welcome";
  static final String FILE = "file";
  static final String COMPARE = "compare";
  static final String DIGEST = "digest";
  static final String READY = "ready";
  static final String DATA = "data";
  static final String END = "end";
  static final String STORED = "stored";
  static final String FOLDER = "folder";
  static final String ENTRY = "entry";
  static final String ACCEPTED = "accepted";
  static final String COMMIT = "commit";
  static final String DELETED = "deleted";
  static final String KEPT = "kept";
  static final String COMMITTED = "committed";
  static final String PACKED = "packed";
  static final String DONE = "done";
  static final String ERROR = "error";

  private FileProtocol() {}

  /** The latest version that both ends speak, or null. */
  static @Nullable String versionFor(Peer sender) {
    return Stream.of(VERSION, FIRST_VERSION)
        .filter(version -> lists(sender.metadata(), VERSIONS, version))
        .findFirst()
        .orElse(null);
  }

  /** Whether an optional key has the item among its values, which commas separate. */
  static boolean lists(Map<String, String> fields, String key, String item) {
    return List.of(fields.getOrDefault(key, "").split(",")).contains(item);
  }

  static TensorMessage.Builder message(String type) {
    return TensorMessage.builder().metadata(TYPE, type);
  }

  static String type(Map<String, String> fields) {
    return text(fields, TYPE);
  }

  static String text(Map<String, String> fields, String key) {
    String value = fields.get(key);
    if (value == null) {
      throw violation("a message has no `" + key + "`");
    }
    return value;
  }

  static long number(Map<String, String> fields, String key) {
    String value = text(fields, key);
    boolean valid = !value.isEmpty() && value.length() <= 18;
    for (int i = 0; valid && i < value.length(); i++) {
      valid = value.charAt(i) >= '0' && value.charAt(i) <= '9';
    }
    if (!valid) {
      throw violation("`" + key + "` is not a number");
    }
    return Long.parseLong(value);
  }

  static boolean flag(Map<String, String> fields, String key) {
    return "true".equals(fields.get(key));
  }

  /** The permission bits, which are optional. No others travel. */
  static int mode(Map<String, String> fields) {
    return fields.containsKey("mode")
        ? (int) (number(fields, "mode") & Permissions.ALL)
        : Permissions.DEFAULT_FILE;
  }

  static void expect(Map<String, String> fields, String type) {
    if (!type(fields).equals(type)) {
      throw violation("`" + type(fields) + "` came in place of `" + type + "`");
    }
  }

  static Failure violation(String what) {
    return new Failure("the file protocol was broken: " + what);
  }
}
