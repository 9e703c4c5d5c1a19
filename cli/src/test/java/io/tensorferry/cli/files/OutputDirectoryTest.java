package io.tensorferry.cli.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class OutputDirectoryTest {
  private static final byte[] MODEL = Models.of("one");
  private static final byte[] OTHER = Models.of("two");

  @TempDir Path out;
  @TempDir Path elsewhere;

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        ".",
        "..",
        "../x",
        "a/../../x",
        "a/./b",
        "a//b",
        ".tensorferry-00000000-0000-0000-0000-000000000000.part/b",
        "x/",
        "a\0b",
        ".tensorferry-00000000-0000-0000-0000-000000000000.part"
      })
  void onlyAPlainRelativePathIsStored(String name) throws IOException {
    Path inner = out.resolve("inner");
    assertThatThrownBy(() -> store(OutputDirectory.open(inner, true, false), name, MODEL))
        .hasMessageContaining("not a plain relative path");
    assertThat(inner).isEmptyDirectory();
    assertThat(out.toFile().list()).containsExactly("inner");
  }

  @Test
  void anAbsoluteNameIsRefused() {
    assertThatThrownBy(() -> store(OutputDirectory.open(out, true, false), elsewhere + "/m", MODEL))
        .hasMessageContaining("not a plain relative path");
    assertThat(elsewhere).isEmptyDirectory();
  }

  @Test
  void aLinkIsNeverFollowed() throws IOException {
    Path outside = Files.write(elsewhere.resolve("m"), MODEL);
    Path link = Files.createSymbolicLink(out.resolve("m"), outside);
    assertThatThrownBy(() -> store(OutputDirectory.open(out, false, false), "m", MODEL))
        .hasMessageContaining("--overwrite");
    store(OutputDirectory.open(out, true, false), "m", OTHER);
    assertThat(Files.isSymbolicLink(link)).isFalse();
    assertThat(link).hasBinaryContent(OTHER);
    assertThat(outside).hasBinaryContent(MODEL);
  }

  @ParameterizedTest
  @ValueSource(strings = {"link/m", "link/new/m", "real/link/m", "dangling/m"})
  void aLinkOnTheWayIsNeverFollowed(String name) throws IOException {
    Path outside = Files.write(elsewhere.resolve("m"), MODEL);
    Files.createSymbolicLink(out.resolve("link"), elsewhere);
    Files.createSymbolicLink(Files.createDirectory(out.resolve("real")).resolve("link"), elsewhere);
    Files.createSymbolicLink(out.resolve("dangling"), elsewhere.resolve("missing"));
    OutputDirectory output = OutputDirectory.open(out, true, false);
    assertThatThrownBy(() -> store(output, name, OTHER)).hasMessageContaining("a symbolic link");
    assertThatThrownBy(() -> output.candidate(name)).hasMessageContaining("a symbolic link");
    assertThat(elsewhere.toFile().list()).containsExactly("m");
    assertThat(outside).hasBinaryContent(MODEL);
  }

  @Test
  void aLinkThatAppearsDuringTheTransferIsNotFollowed() throws IOException {
    try (IncomingFile file = begin(OutputDirectory.open(out, true, false), "late/m", MODEL)) {
      Files.createSymbolicLink(out.resolve("late"), elsewhere);
      assertThatThrownBy(file::commit).hasMessageContaining("late is a symbolic link");
    }
    assertThat(elsewhere).isEmptyDirectory();
  }

  @Test
  void directoriesAreMadeOnlyForAFileThatIsStored() throws IOException {
    OutputDirectory output = OutputDirectory.open(out, false, false);
    begin(output, "a/b/m", MODEL).close();
    assertThat(out).isEmptyDirectory();
    store(output, "a/b/m", MODEL);
    assertThat(out.resolve("a/b/m")).hasBinaryContent(MODEL);
    assertThatThrownBy(() -> store(output, "a/b/m/n", MODEL))
        .hasMessageContaining("a/b/m is a file");
    assertThatThrownBy(() -> store(output, "d/".repeat(64) + "m", MODEL))
        .hasMessageContaining("64 parts");
  }

  @Test
  void whatAKilledReceiverLeftOnAFilesWayIsClearedAway() throws IOException {
    Path inner = Files.createDirectories(out.resolve("a/b"));
    Path left = out.resolve("a/.tensorferry-00000000-0000-0000-0000-000000000000.part");
    Files.write(left, MODEL);
    store(OutputDirectory.open(out, false, false), "a/b/m", MODEL);
    assertThat(left).doesNotExist();
    assertThat(inner.toFile().list()).containsExactly("m");
  }

  @ParameterizedTest
  @ValueSource(strings = {".profile", ".ssh/config", "model/.git/config", ".bashrc.d/a.npy"})
  void noFormatMayPassForAProgramsSettings(String name) {
    for (FileKind kind : FileKind.values()) {
      assertThatThrownBy(() -> OutputDirectory.open(out, true, false).begin(name, kind, 1, 0644))
          .hasMessageContaining("hidden");
    }
  }

  @Test
  void aTensorFileMayBeHiddenUnderItsOwnExtension() throws IOException {
    OutputDirectory output = OutputDirectory.open(out, false, false);
    store(output, "d/.m.SafeTensors", MODEL);
    assertThat(out.resolve("d/.m.SafeTensors")).hasBinaryContent(MODEL);
    assertThatThrownBy(() -> output.begin(".m.companion", FileKind.COMPANION, 1, 0644))
        .hasMessageContaining("hidden");
  }

  @Test
  void anIndexThatPassesForTensorsOpensNoOtherFile() throws IOException {
    Files.write(out.resolve("shard"), MODEL);
    byte[] index = "{\"weight_map\":{\"t\":\"shard\"}}".getBytes(StandardCharsets.UTF_8);
    assertThatThrownBy(() -> store(OutputDirectory.open(out, false, false), "m", index))
        .hasMessageContaining("where the format SAFETENSORS is needed");
    assertThat(out.toFile().list()).containsExactly("shard");
  }

  @Test
  void anIdenticalFileCountsAndADifferentOneNeedsOverwrite() throws IOException {
    OutputDirectory output = OutputDirectory.open(out, false, false);
    assertThat(store(output, "m", MODEL)).isFalse();
    assertThat(store(output, "m", MODEL)).isTrue();
    assertThatThrownBy(() -> store(output, "m", OTHER)).hasMessageContaining("--overwrite");
    assertThatThrownBy(() -> store(output, "m", Models.of("longer")))
        .hasMessageContaining("--overwrite");
    assertThat(out.resolve("m")).hasBinaryContent(MODEL);
    store(OutputDirectory.open(out, true, false), "m", OTHER);
    assertThat(out.resolve("m")).hasBinaryContent(OTHER);
    assertThat(out.toFile().list()).containsExactly("m");
  }

  @Test
  void ofSendersOfOneNameTheFirstToFinishWins() throws IOException {
    OutputDirectory output = OutputDirectory.open(out, false, false);
    try (IncomingFile first = begin(output, "m", MODEL);
        IncomingFile same = begin(output, "m", MODEL);
        IncomingFile different = begin(output, "m", OTHER)) {
      assertThat(first.commit()).isFalse();
      assertThat(same.commit()).isTrue();
      assertThatThrownBy(different::commit).hasMessageContaining("--overwrite");
    }
    assertThat(out.resolve("m")).hasBinaryContent(MODEL);
    assertThat(out.toFile().list()).containsExactly("m");
  }

  @Test
  void whatIsNotASafetensorsFileReplacesNothing() throws IOException {
    Files.write(out.resolve("m"), MODEL);
    assertThatThrownBy(() -> store(OutputDirectory.open(out, true, false), "m", new byte[20]))
        .hasMessageContaining("not a valid safetensors file");
    assertThat(out.resolve("m")).hasBinaryContent(MODEL);
    assertThat(out.toFile().list()).containsExactly("m");
  }

  @Test
  void aFileLargerThanTheDiskIsRefusedAtOnce() {
    assertThatThrownBy(
            () -> OutputDirectory.open(out, false, false).begin("m", FileKind.NPY, 1L << 59, 0644))
        .hasMessageContaining("no space left");
    assertThat(out).isEmptyDirectory();
  }

  private static boolean store(OutputDirectory output, String name, byte[] content)
      throws IOException {
    try (IncomingFile file = begin(output, name, content)) {
      return file.commit();
    }
  }

  private static IncomingFile begin(OutputDirectory output, String name, byte[] content)
      throws IOException {
    IncomingFile file = output.begin(name, FileKind.SAFETENSORS, content.length, 0644);
    file.append(new ByteBuffer[] {ByteBuffer.wrap(content)});
    return file;
  }
}
