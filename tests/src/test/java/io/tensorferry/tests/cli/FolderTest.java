package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A snapshot of the Hugging Face cache, through the command. */
class FolderTest {
  private static final String FIRST = "model-00001-of-00002.safetensors";
  private static final String SECOND = "model-00002-of-00002.safetensors";
  private static final String INDEX = "model.safetensors.index.json";
  private static final List<String> NAMES =
      List.of(FIRST, SECOND, "config.json", "tokenizer/empty", INDEX);

  @TempDir Path cache;
  @TempDir Path out;
  private Path snapshot;

  @BeforeEach
  void fillTheCache() throws IOException {
    snapshot = cache.resolve("snapshots/my model");
    try (TensorPool pool = TensorPool.create();
        TensorMessage model =
            TensorMessage.builder()
                .add("a", pool.copyOf(new float[1000]))
                .add("b", pool.copyOf(new float[1000]))
                .build()) {
      Safetensors.writeSharded(snapshot, model, 1);
    }
    Files.writeString(snapshot.resolve("config.json"), "\ufeff{}\r\n");
    Files.createFile(Files.createDirectory(snapshot.resolve("tokenizer")).resolve("empty"));
    Path blobs = Files.createDirectory(cache.resolve("blobs"));
    for (String name : NAMES) {
      Path link = snapshot.resolve(name);
      Path blob = Files.move(link, blobs.resolve("blob" + NAMES.indexOf(name)));
      Files.createSymbolicLink(link, link.getParent().relativize(blob));
    }
  }

  @Test
  void anInterruptedSendRunAgainSkipsWhatArrivedWhole() throws Exception {
    Path huge = Fixtures.huge(snapshot.resolve("z"));
    try (Command receiver =
        Command.start("receive", "--listen", ":0", "--out", out, "--overwrite")) {
      String address = receiver.awaitListening();
      try (Command killed = Command.start("send", snapshot, "--to", address)) {
        Fixtures.awaitTransfer(out, killed);
      }
      Command.await("the receiver to give up", () -> receiver.errors().contains("not stored"));
      Path copy = out.resolve("my model");
      assertThat(copy).doesNotExist();
      Files.delete(huge);
      byte[] changed = Files.readAllBytes(snapshot.resolve(SECOND));
      changed[changed.length - 1]++;
      Files.write(snapshot.resolve(SECOND), changed);
      Files.createDirectory(snapshot.resolve(".git"));

      try (Command again = Command.start("send", snapshot, "--to", address)) {
        assertThat(again.succeeds().replaceAll(" \\([0-9.]+ \\w+", " (").lines())
            .containsExactly(
                "skipped my model/" + FIRST + " (, already there)",
                "sent my model/" + SECOND + " ()",
                "sent my model/config.json ()",
                "sent my model/tokenizer/empty ()",
                "sent my model/" + INDEX + " ()");
        assertThat(again.errors()).hasLineCount(1).contains("leaving out", ".git");
      }
      assertHolds(copy, NAMES);
      assertThat(out.toFile().list()).containsExactly("my model");
    }
  }

  @Test
  void aKilledReceiverLeavesTheOldVersionAndTheNextGoesOn() throws Exception {
    Path old =
        Files.writeString(Files.createDirectory(out.resolve("my model")).resolve(FIRST), "old");
    Path huge = Fixtures.huge(snapshot.resolve("z"));
    Object[] receive = {"receive", "--listen", ":0", "--out", out, "--delete"};
    try (Command killed = Command.start(receive);
        Command sender = Command.start("send", snapshot, "--to", killed.awaitListening())) {
      Fixtures.awaitTransfer(out, sender);
      killed.process.destroyForcibly();
      sender.failsWith(1, "channel with receive@");
    }
    assertThat(old.getParent().toFile().list()).containsExactly(FIRST);
    assertThat(old).hasContent("old");
    try (Command next = Command.start(receive);
        Command sender =
            Command.start(
                "send", snapshot, "--exclude", huge.getFileName(), "--to", next.awaitListening())) {
      assertThat(sender.succeeds()).contains("skipped my model/" + SECOND);
    }
    assertHolds(old.getParent(), NAMES);
  }

  @Test
  void aDryRunNeedsNoReceiver() throws Exception {
    try (Command sender = Command.start("send", snapshot, "--dry-run", "--exclude", "tokenizer/")) {
      assertThat(sender.succeeds().lines())
          .hasSize(5)
          .contains(
              "would exclude " + snapshot.resolve("tokenizer"),
              "would send my model/config.json (7 B)");
    }
  }

  @Test
  void aDotSendsWhatIsInAFolderAndAnIndexItsShards() throws Exception {
    try (Command receiver = Command.start("receive", "--listen", ":0", "--out", out, "--once");
        Command sender =
            Command.start(
                Command.builder("send", INDEX, ".", "--to", receiver.awaitListening())
                    .directory(snapshot.toFile()))) {
      assertThat(sender.succeeds()).hasLineCount(5).containsSubsequence(SECOND, "config", INDEX);
    }
    assertHolds(out, NAMES);
  }

  @Test
  void theDemoMovesAFolderAndRefusesOneThatLacksABlob() throws Exception {
    try (Command demo = Command.start("demo", snapshot)) {
      assertThat(demo.succeeds()).contains("5 files, 2 tensors", "each received file");
    }
    Files.delete(cache.resolve("blobs/blob1"));
    try (Command demo = Command.start("demo", snapshot)) {
      demo.failsWith(1, SECOND, "blob1\", which does not exist");
    }
  }

  private void assertHolds(Path copy, List<String> names) throws IOException {
    try (Stream<Path> files = Files.walk(copy)) {
      assertThat(files.filter(file -> !Files.isDirectory(file)))
          .noneMatch(Files::isSymbolicLink)
          .containsExactlyInAnyOrderElementsOf(names.stream().map(copy::resolve).toList());
    }
    for (String name : names) {
      assertThat(copy.resolve(name)).hasSameBinaryContentAs(snapshot.resolve(name));
    }
  }
}
