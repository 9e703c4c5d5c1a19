package io.tensorferry.cli.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What a receiver makes of the states in which a killed one can leave its directory. */
class StagingTest {
  private static final Manifest.Entry FILE = new Manifest.Entry("d/a", Manifest.Type.FILE, 1, 0644);

  @TempDir Path out;

  @ParameterizedTest
  @ValueSource(ints = {0, 1, 2, 3, 4})
  void renamesThatWereCutShortAreUndone(int done) throws Exception {
    Path staging = abandoned();
    Files.createDirectory(staging.resolve("spare"));
    List<String> steps = List.of("a @/spare/a", "b @/spare/b", "@/a a", "@/b b");
    for (String name : List.of("a", "b")) {
      Files.writeString(out.resolve(name), "old");
      Files.writeString(staging.resolve(name), "new");
    }
    steps = steps.stream().map(step -> step.replace("@", "" + staging.getFileName())).toList();
    Files.write(staging.resolve("journal"), steps);
    for (String step : steps.subList(0, done)) {
      Files.move(out.resolve(step.split(" ")[0]), out.resolve(step.split(" ")[1]));
    }

    OutputDirectory.open(out, false, false);

    for (String name : List.of("a", "b")) {
      assertThat(out.resolve(name)).hasContent("old");
      assertThat(staging.resolve(name)).hasContent("new");
    }
  }

  @Test
  void aRenameThatFailsUndoesThoseBeforeIt() throws IOException {
    Path first = Files.writeString(out.resolve("a 100%\n"), "first");
    Path second = Files.writeString(out.resolve("b"), "second");
    List<Journal.Rename> renames =
        List.of(
            new Journal.Rename(first, out.resolve("c")),
            new Journal.Rename(second, out.resolve("missing/b")));
    assertThatThrownBy(() -> new Journal(out.resolve("journal"), out).run(renames))
        .isInstanceOf(IOException.class);
    assertThat(out.toFile().listFiles()).containsOnly(first.toFile(), second.toFile());
  }

  @Test
  void whatNoRerunHasComeForIsDeletedAfterAWeek() throws Exception {
    Path staging = abandoned();
    OutputDirectory.open(out, false, false);
    assertThat(staging).isNotEmptyDirectory();
    Files.setLastModifiedTime(staging, FileTime.fromMillis(0));
    OutputDirectory.open(out, false, false);
    assertThat(out).isEmptyDirectory();
  }

  @Test
  void aStagedFileThatWasCommittedIsNeverWrittenAgain() throws Exception {
    Path live = Files.createDirectory(out.resolve("d")).resolve("a");
    try (Staging staging = Staging.open(out, "d")) {
      Files.createLink(live, Files.writeString(staging.file(FILE), "1"));
    }
    Manifest manifest =
        new Manifest(
            "d", true, "", List.of(new Manifest.Entry("d", Manifest.Type.FOLDER, 0, 0755), FILE));
    try (IncomingFolder folder = OutputDirectory.open(out, true, false).begin(manifest, false);
        IncomingFile file = beginAnew(folder)) {
      file.append(new ByteBuffer[] {ByteBuffer.wrap(new byte[] {'2'})});
    }
    assertThat(live).hasContent("1");
  }

  @Test
  void whatAnotherProgramDoesWhileTheNewVersionIsBuiltSurvivesTheSwap() throws Exception {
    Path folder = Files.createDirectory(out.resolve("d"));
    for (String name : List.of("saved", "deleted", "renamed")) {
      Files.writeString(folder.resolve(name), name);
    }
    Manifest manifest =
        new Manifest(
            "d", true, "", List.of(new Manifest.Entry("d", Manifest.Type.FOLDER, 0, 0755)));
    FolderPlan plan = FolderPlan.of(out, manifest, new FolderPlan.Allowed(true, false, false));
    try (Staging staging = Staging.open(out, "d")) {
      FolderCommit commit = new FolderCommit(out, manifest, plan, staging, Set.of());
      assertThat(commit.buildTree()).isTrue();
      Path draft = Files.writeString(folder.resolve("draft"), "saved again");
      Files.move(draft, folder.resolve("saved"), StandardCopyOption.ATOMIC_MOVE);
      Files.delete(folder.resolve("deleted"));
      Files.move(folder.resolve("renamed"), folder.resolve("other"));
      assertThat(commit.swapTrees()).isTrue();
    }
    assertThat(folder.toFile().list()).containsOnly("saved", "other");
    assertThat(folder.resolve("saved")).hasContent("saved again");
  }

  @Test
  void aNameThatThePlanDidNotSeeIsNotOverwritten() throws Exception {
    Manifest.Entry file = new Manifest.Entry("a", Manifest.Type.FILE, 4, 0644);
    Manifest manifest = new Manifest("", false, "", List.of(file));
    FolderPlan plan = FolderPlan.of(out, manifest, new FolderPlan.Allowed(false, false, false));
    Path other = Files.writeString(out.resolve("a"), "mine");
    try (Staging staging = Staging.open(out, "/")) {
      Files.writeString(staging.file(file), "sent");
      assertThatThrownBy(new FolderCommit(out, manifest, plan, staging, Set.of(file))::run)
          .hasMessageContaining("--overwrite");
    }
    assertThat(other).hasContent("mine");
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void linuxSwapsTwoFoldersInOneCall() throws IOException {
    Path full = Files.createDirectories(out.resolve("full/x")).getParent();
    Path empty = Files.createDirectory(out.resolve("empty"));
    assertThat(Disk.exchange(full, empty)).isTrue();
    assertThat(full).isEmptyDirectory();
    assertThat(Disk.exchange(full, out.resolve("missing"))).isFalse();
    assertThat(Disk.mountPoints(Path.of("/proc"))).contains(Path.of("/proc"));
  }

  private static IncomingFile beginAnew(IncomingFolder folder) throws IOException {
    assertThat(folder.remainder(FILE)).isNull();
    return folder.begin(FILE, FileKind.COMPANION, 0);
  }

  private Path abandoned() throws Exception {
    try (Staging staging = Staging.open(out, "d")) {
      assertThat(Files.getAttribute(staging.path(), "unix:mode")).isEqualTo(040700);
      Files.writeString(staging.file(FILE), "1");
      return staging.path();
    }
  }
}
