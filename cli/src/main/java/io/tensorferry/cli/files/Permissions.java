package io.tensorferry.cli.files;

import com.sun.jna.Platform;
import java.io.IOException;
import java.nio.file.FileSystemException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermission;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.EnumSet;
import java.util.Map;
import java.util.Set;

/**
 * Permissions as {@code cp} gives them: what is new has its source's, less the umask, and what is
 * replaced keeps its own. Where files have none, as on Windows, this does nothing.
 */
final class Permissions {
  static final int ALL = 0777;
  static final int DEFAULT_FILE = 0666;
  static final int OWNER_FILE = 0600;
  static final int OWNER_FOLDER = 0700;

  private static final int SET_GROUP_ID = 02000;
  private static final int MAX_ACL_BYTES = 64 << 10;
  private static final String ACL = "system.posix_acl_access";
  private static final String MODE = "unix:mode";

  private Permissions() {}

  static boolean exist(Path path) {
    return path.getFileSystem().supportedFileAttributeViews().contains("unix");
  }

  /** The nine bits of a source, through any link. */
  static int of(Path path) throws IOException {
    return exist(path) ? modeOf(path) & ALL : Files.isDirectory(path) ? ALL : DEFAULT_FILE;
  }

  /** For creating a file or a folder. The system then applies the umask or a default ACL. */
  static FileAttribute<?>[] attributes(Path path, int mode) {
    if (!exist(path)) {
      return new FileAttribute<?>[0];
    }
    Set<PosixFilePermission> bits = EnumSet.noneOf(PosixFilePermission.class);
    int bit = 0400;
    for (PosixFilePermission permission : PosixFilePermission.values()) {
      if ((mode & bit) != 0) {
        bits.add(permission);
      }
      bit >>= 1;
    }
    return new FileAttribute<?>[] {PosixFilePermissions.asFileAttribute(bits)};
  }

  /** Lets the owner work on something that is to be read-only. */
  static void grant(Path path, int ownerBits) throws IOException {
    if (exist(path)) {
      setMode(path, modeOf(path) | ownerBits);
    }
  }

  /** Takes back what the owner was granted beyond {@code mode}. */
  static void revoke(Path path, int mode) throws IOException {
    if (exist(path) && (mode & OWNER_FOLDER) != OWNER_FOLDER) {
      setMode(path, modeOf(path) & (mode | ~OWNER_FOLDER));
    }
  }

  /** Readies a file to take the target's name. {@code mode} is its source's. */
  static void settle(Path file, int mode, Path target) throws IOException {
    if (Files.isRegularFile(target, LinkOption.NOFOLLOW_LINKS)) {
      keep(target, file);
    } else {
      revoke(file, mode);
    }
  }

  /** Gives what was made elsewhere the group that it would have got in that folder. */
  static void inheritGroup(Path path, Path folder) throws IOException {
    if (exist(path) && (modeOf(folder) & SET_GROUP_ID) != 0) {
      trySet(path, "gid", Files.readAttributes(folder, "unix:gid"));
      if (Files.isDirectory(path)) {
        setMode(path, modeOf(path) | SET_GROUP_ID);
      }
    }
  }

  /**
   * Copies the mode and ACL, and the owner and group where we may set them. True if we may set
   * both.
   */
  static boolean keep(Path old, Path replacement) throws IOException {
    if (!exist(old)) {
      return true;
    }
    Map<String, Object> was =
        Files.readAttributes(old, "unix:mode,uid,gid", LinkOption.NOFOLLOW_LINKS);
    // New bytes do not inherit set-user-ID.
    int mode = (int) was.getOrDefault("mode", 0) & (Files.isDirectory(replacement) ? 07777 : ALL);
    boolean sameGroup = trySet(replacement, "gid", was);
    copyAcl(old, replacement);
    // Another group gets no more than everybody had.
    setMode(replacement, sameGroup ? mode : mode & (~070 | (mode & 07) << 3));
    return trySet(replacement, "uid", was) && sameGroup;
  }

  /** With an ACL the group's bits are its mask, and alone they would let the whole group in. */
  private static void copyAcl(Path old, Path replacement) {
    if (Platform.isLinux()) {
      byte[] acl = new byte[MAX_ACL_BYTES];
      int size = Disk.libc("getxattr", old.toString(), ACL, acl, (long) acl.length);
      var unused =
          size > 0
              ? Disk.libc("setxattr", replacement.toString(), ACL, acl, (long) size, 0)
              : Disk.libc("removexattr", replacement.toString(), ACL);
    }
  }

  private static boolean trySet(Path path, String id, Map<String, Object> from) throws IOException {
    try {
      if (!Files.getAttribute(path, "unix:" + id).equals(from.get(id))) {
        Files.setAttribute(path, "unix:" + id, from.get(id));
      }
      return true;
    } catch (FileSystemException notPermitted) {
      return false;
    }
  }

  private static int modeOf(Path path) throws IOException {
    return (int) Files.getAttribute(path, MODE) & 07777;
  }

  private static void setMode(Path path, int mode) throws IOException {
    if (modeOf(path) != mode) {
      Files.setAttribute(path, MODE, mode);
    }
  }
}
