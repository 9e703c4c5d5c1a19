package io.tensorferry.verbs.internal.os;

import com.sun.jna.Native;
import com.sun.jna.Platform;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.logging.Filter;
import java.util.logging.Logger;
import org.jspecify.annotations.Nullable;

/** Loads JNA's own library, which every native call needs. Ask {@link #problem} before any. */
public final class Jna {
  private static final String FOLDER_PROPERTY = "jna.tmpdir";
  private static final @Nullable String PROBLEM = load();

  private Jna() {}

  /** Null if native calls work. Otherwise one line, which follows the name of what needs them. */
  public static @Nullable String problem() {
    return PROBLEM;
  }

  private static @Nullable String load() {
    try {
      return Platform.isLinux() && Platform.is64Bit() ? unpack() : "needs 64-bit Linux";
    } catch (LinkageError e) {
      return "needs JNA, which cannot load (" + e + "): check the class path";
    }
  }

  /** JNA runs its library from a file, and left alone it gives up at the first unfit folder. */
  private static @Nullable String unpack() {
    String chosen = System.getProperty(FOLDER_PROPERTY);
    List<String> faults = new ArrayList<>();
    for (String folder : chosen == null ? usualFolders() : List.of(chosen)) {
      String fault = faultOf(new File(folder));
      if (fault == null) {
        System.setProperty(FOLDER_PROPERTY, folder);
        faults.clear();
        break;
      }
      faults.add(folder + " " + fault);
    }
    // Also with no folder, since the library may be installed. JNA then logs a stack trace.
    Logger log = Logger.getLogger("com.sun.jna.Native");
    Filter filter = log.getFilter();
    log.setFilter(faults.isEmpty() ? filter : record -> false);
    try {
      var unused = Native.POINTER_SIZE;
      return null;
    } catch (LinkageError e) {
      return faults.isEmpty()
          ? "needs JNA's native library, which cannot load (%s): check the jna.* system properties"
              .formatted(String.valueOf(e.getMessage()).lines().findFirst().orElse(""))
          : "needs a folder to run JNA's native library from (%s): set -Djna.tmpdir to a writable folder that allows execution"
              .formatted(String.join(", ", faults));
    } finally {
      log.setFilter(filter);
      if (chosen == null) {
        System.clearProperty(FOLDER_PROPERTY);
      }
    }
  }

  /** JNA's own two first. */
  private static List<String> usualFolders() {
    String cache = Objects.toString(System.getenv("XDG_CACHE_HOME"), "");
    return List.of(
        (cache.isBlank() ? System.getProperty("user.home") + "/.cache" : cache) + "/JNA/temp",
        System.getProperty("java.io.tmpdir"),
        "/var/tmp",
        "/dev/shm");
  }

  private static @Nullable String faultOf(File folder) {
    // The home of a user with no account is "?", which must not be created here.
    if (folder.getPath().startsWith("?")) {
      return "does not exist";
    }
    try {
      var unused = folder.mkdirs();
      File probe = File.createTempFile("tensorferry", null, folder);
      boolean runs = probe.setExecutable(true) && probe.canExecute();
      return probe.delete() && runs ? null : "is mounted noexec";
    } catch (IOException e) {
      return "is not writable";
    }
  }
}
