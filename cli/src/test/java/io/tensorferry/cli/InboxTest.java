package io.tensorferry.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class InboxTest {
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
        "a/b",
        "x/",
        "a\0b",
        ".tensorferry-00000000-0000-0000-0000-000000000000.part"
      })
  void onlyAPlainNameIsStored(String name) throws IOException {
    Path inner = out.resolve("inner");
    assertThatThrownBy(() -> store(Inbox.open(inner, true), name, MODEL))
        .hasMessageContaining("not a plain file name");
    assertThat(inner).isEmptyDirectory();
    assertThat(out.toFile().list()).containsExactly("inner");
  }

  @Test
  void anAbsoluteNameIsRefused() {
    assertThatThrownBy(() -> store(Inbox.open(out, true), elsewhere + "/m", MODEL))
        .hasMessageContaining("not a plain file name");
    assertThat(elsewhere).isEmptyDirectory();
  }

  @Test
  void aLinkIsNeverFollowed() throws IOException {
    Path outside = Files.write(elsewhere.resolve("m"), MODEL);
    Path link = Files.createSymbolicLink(out.resolve("m"), outside);
    assertThatThrownBy(() -> store(Inbox.open(out, false), "m", MODEL))
        .hasMessageContaining("--overwrite");
    store(Inbox.open(out, true), "m", OTHER);
    assertThat(Files.isSymbolicLink(link)).isFalse();
    assertThat(link).hasBinaryContent(OTHER);
    assertThat(outside).hasBinaryContent(MODEL);
  }

  @Test
  void anIdenticalFileCountsAndADifferentOneNeedsOverwrite() throws IOException {
    Inbox inbox = Inbox.open(out, false);
    assertThat(store(inbox, "m", MODEL)).isFalse();
    assertThat(store(inbox, "m", MODEL)).isTrue();
    assertThatThrownBy(() -> store(inbox, "m", OTHER)).hasMessageContaining("--overwrite");
    assertThatThrownBy(() -> store(inbox, "m", Models.of("longer")))
        .hasMessageContaining("--overwrite");
    assertThat(out.resolve("m")).hasBinaryContent(MODEL);
    store(Inbox.open(out, true), "m", OTHER);
    assertThat(out.resolve("m")).hasBinaryContent(OTHER);
    assertThat(out.toFile().list()).containsExactly("m");
  }

  @Test
  void ofSendersOfOneNameTheFirstToFinishWins() throws IOException {
    Inbox inbox = Inbox.open(out, false);
    try (Inbox.Arrival first = begin(inbox, "m", MODEL);
        Inbox.Arrival same = begin(inbox, "m", MODEL);
        Inbox.Arrival different = begin(inbox, "m", OTHER)) {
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
    assertThatThrownBy(() -> store(Inbox.open(out, true), "m", new byte[20]))
        .hasMessageContaining("not a valid safetensors file");
    assertThat(out.resolve("m")).hasBinaryContent(MODEL);
    assertThat(out.toFile().list()).containsExactly("m");
  }

  @Test
  void aFileLargerThanTheDiskIsRefusedAtOnce() {
    assertThatThrownBy(() -> Inbox.open(out, false).begin("m", 1L << 59))
        .hasMessageContaining("no space left");
    assertThat(out).isEmptyDirectory();
  }

  private static boolean store(Inbox inbox, String name, byte[] content) throws IOException {
    try (Inbox.Arrival arrival = begin(inbox, name, content)) {
      return arrival.commit();
    }
  }

  private static Inbox.Arrival begin(Inbox inbox, String name, byte[] content) throws IOException {
    Inbox.Arrival arrival = inbox.begin(name, content.length);
    arrival.append(new ByteBuffer[] {ByteBuffer.wrap(content)});
    return arrival;
  }
}
