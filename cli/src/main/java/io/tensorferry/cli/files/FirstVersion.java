package io.tensorferry.cli.files;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import java.util.HashSet;
import java.util.Locale;
import java.util.Set;

/** What a sender can ask of a receiver that speaks only version 1 of the file protocol. */
final class FirstVersion {
  private FirstVersion() {}

  /** Fails, before anything is sent, unless such a receiver can store all of it. */
  static void check(Sources sources, Sender.Options options) {
    if (options.delete() || options.dryRun()) {
      throw tooOld("for " + (options.delete() ? "--delete" : "--dry-run") + ": upgrade it");
    }
    Set<String> filled = new HashSet<>();
    for (CheckedFile file : sources.files()) {
      if (isHidden(file) && !isHiddenTensorFile(file)) {
        throw tooOld("to store the hidden " + file.name() + ": upgrade it, or use --exclude");
      }
      for (String name = file.name(); !name.isEmpty(); name = Names.parent(name)) {
        filled.add(name);
      }
    }
    for (Batch batch : sources.batches()) {
      for (Manifest.Entry entry : batch.manifest().stored()) {
        if (!filled.contains(entry.name())) {
          throw tooOld("to store the empty " + entry.name() + ": upgrade it, or use --exclude");
        }
        int open = entry.type() == Manifest.Type.FILE ? 044 : 055;
        if ((entry.mode() & open) != open) {
          throw tooOld(
              "to keep "
                  + entry.name()
                  + " private: upgrade it, or let everybody read the source (chmod -R go+rX)");
        }
      }
    }
    if (sources.batches().stream().anyMatch(Batch::isOneUnit)) {
      Terminal.error(
          "the receiver is an old release: it stores files one by one, with its own permissions,"
              + " and looks for no left-over weights");
    }
  }

  /** Such a receiver refuses arrays of strings, which this end has checked already. */
  static FileKind kindOf(CheckedFile file) {
    return file.kind() == FileKind.SAFETENSORS || isHidden(file) ? file.kind() : FileKind.COMPANION;
  }

  private static boolean isHidden(CheckedFile file) {
    return ("/" + file.name()).contains("/.");
  }

  private static boolean isHiddenTensorFile(CheckedFile file) {
    return file.kind() != FileKind.COMPANION
        && !("/" + Names.parent(file.name())).contains("/.")
        && file.name().toLowerCase(Locale.ROOT).endsWith("." + file.kind().wireName());
  }

  private static Failure tooOld(String what) {
    return new Failure("the receiver is too old " + what);
  }
}
