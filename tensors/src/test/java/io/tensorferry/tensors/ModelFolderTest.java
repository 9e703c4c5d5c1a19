package io.tensorferry.tensors;

import static io.tensorferry.tensors.Samples.bytesOf;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.internal.format.Catalog;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ModelFolderTest {
  private static final String FIRST = "model-00001-of-00002.safetensors";
  private static final String SECOND = "model-00002-of-00002.safetensors";
  private static final String INDEX = "model.safetensors.index.json";

  private final TensorPool pool = TensorPool.create();
  @TempDir Path directory;
  private Path model;

  @BeforeEach
  void writeModel() throws IOException {
    model = directory.resolve("model");
    try (TensorMessage message =
        TensorMessage.builder()
            .metadata("format", "pt")
            .add("a", pool.copyOf(new byte[] {1, 2}))
            .add("b", pool.copyOf(new byte[] {3}))
            .add("é", pool.copyOf(new byte[] {4, 5, 6, 7}))
            .build()) {
      Safetensors.writeSharded(model, message, 3);
    }
  }

  @AfterEach
  void nothingLeaks() {
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  @Test
  void shardsAreWrittenAsHuggingFaceHasThemAndReadAsOne() throws IOException {
    assertThat(model.toFile().list()).containsExactlyInAnyOrder(FIRST, SECOND, INDEX);
    assertThat(Files.readString(model.resolve(INDEX)))
        .isEqualToIgnoringWhitespace(
            "{'metadata':{'total_size':7},'weight_map':{'a':'%1$s','b':'%1$s','é':'%2$s'}}"
                .formatted(FIRST, SECOND)
                .replace('\'', '"'));
    assertIsTheModel(model);
    assertIsTheModel(model.resolve(INDEX));
  }

  @Test
  void aWriteThatFailsLeavesNoShardAndReplacesNoModel() throws IOException {
    try (TensorMessage message =
        TensorMessage.builder()
            .add("a", pool.copyOf(new byte[9]))
            .add("c", pool.allocate(DType.C128, 1))
            .build()) {
      assertThatThrownBy(() -> Safetensors.writeSharded(model, message, 1))
          .hasMessageContaining("holds a model already");
      assertThatThrownBy(() -> Safetensors.writeSharded(directory.resolve("new"), message, 1))
          .hasMessageContaining("C128");
    }
    assertThat(directory.resolve("new")).isEmptyDirectory();
    assertIsTheModel(model);
  }

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE"})
  void anIndexMayHaveAByteOrderMarkCarriageReturnsAndAnyName(String charset) throws IOException {
    String json = Files.readString(model.resolve(INDEX)).replace(FIRST, "./first shard.BIN");
    Files.delete(model.resolve(INDEX));
    Files.move(model.resolve(FIRST), model.resolve("first shard.BIN"));
    Files.writeString(
        model.resolve("MY INDEX"), "\ufeff" + json.replace("\n", "\r\n"), Charset.forName(charset));
    Files.copy(model.resolve(SECOND), model.resolve("consolidated.safetensors"));
    assertIsTheModel(model);
  }

  @Test
  void aSnapshotOfTheHuggingFaceCacheIsReadThroughItsLinks() throws IOException {
    Path blobs = Files.createDirectories(directory.resolve("repository/blobs"));
    Path snapshot = Files.createDirectories(directory.resolve("repository/snapshots/0a1b"));
    for (String name : List.of(FIRST, SECOND, INDEX)) {
      String blob = Integer.toHexString(name.hashCode());
      Files.move(model.resolve(name), blobs.resolve(blob));
      Files.createSymbolicLink(snapshot.resolve(name), Path.of("../../blobs", blob));
    }
    assertIsTheModel(snapshot);
    assertIsTheModel(snapshot.resolve(INDEX));
    assertIsTheModel(Files.createSymbolicLink(directory.resolve("latest"), snapshot));
    assertRefused(directory.resolve("repository"), "name a folder in its `snapshots`");
  }

  @Test
  void filesAreSortedByWhatTheyAre() throws IOException {
    Path array = write("vae/scale", Samples.npy((byte) 9));
    Path config = write("config.json", Samples.latin1("{\"weight_map\": 1}"));
    Path empty = write("tokenizer/empty", new byte[0]);
    write(".env", new byte[1]);
    write("training_args.bin", Samples.PYTORCH);
    write("tf_model.h5", Samples.LFS_POINTER);
    write("pytorch_model.bin.index.json", Samples.latin1("{\"weight_map\":{\"a\":\"gone.bin\"}}"));
    try (RandomAccessFile large = new RandomAccessFile(model.resolve("large").toFile(), "rw")) {
      large.setLength((64 << 20) + 1);
    }

    ModelFolder folder = ModelFolder.scan(model);

    assertThat(folder.tensorFiles())
        .containsExactly(model.resolve(FIRST), model.resolve(SECOND), array);
    assertThat(folder.companions()).containsExactly(config, empty, model.resolve(INDEX));
    Map<String, String> reasons =
        Map.of(
            ".env", "hidden",
            "training_args.bin", "PyTorch",
            "tf_model.h5", "LFS",
            "pytorch_model.bin.index.json", "not safetensors",
            "large", "64 MiB");
    assertThat(folder.leftOut()).hasSameSizeAs(reasons);
    reasons.forEach(
        (name, why) -> assertThat(folder.leftOut().get(model.resolve(name))).contains(why));
    try (TensorFile file = TensorFile.open(model)) {
      assertThat(file.tensors().keySet()).containsExactly("a", "b", "é", "vae/scale");
    }
  }

  @Test
  void aFolderWithNoTensorFileSaysWhatItHas() throws IOException {
    Path other = Files.createDirectory(directory.resolve("other"));
    Files.writeString(other.resolve("config.json"), "{}");
    assertRefused(other, "a folder with no safetensors");
    Files.write(other.resolve("pytorch_model.bin"), Samples.PYTORCH);
    assertRefused(other, "pytorch_model.bin: a PyTorch checkpoint");
  }

  @Test
  void aMissingPartIsNamed() throws IOException {
    Files.delete(model.resolve(SECOND));
    assertRefused(model, "the shard \"" + SECOND + "\", which is missing");
    write(SECOND, Samples.LFS_POINTER);
    assertRefused(model, SECOND + ": a Git LFS pointer");
    write(SECOND, new byte[0]);
    assertRefused(model, SECOND + ": a truncated");
  }

  @ParameterizedTest
  @CsvSource({
    "../../blobs/gone, which does not exist",
    "link, a loop of links",
    "., which is a loop",
    ".., which is a loop"
  })
  void aLinkThatLeadsNowhereIsNamed(String target, String problem) throws IOException {
    Files.createSymbolicLink(model.resolve("link"), Path.of(target));
    assertRefused(model, "link: a symbolic link", problem);
  }

  @Test
  void aFileThatPassesForTensorsCannotNameOtherFiles() throws IOException {
    Path upload = Files.move(model.resolve(INDEX), model.resolve("upload.safetensors"));
    assertThatThrownBy(() -> TensorFile.open(upload)).hasMessageContaining("end its name in .json");
    try (TensorFile asked = TensorFile.open(upload, TensorFile.Format.INDEX);
        TensorFile whole = TensorFile.open(model)) {
      assertThat(asked.tensors()).containsKeys("a", "b").isEqualTo(whole.tensors());
    }
  }

  @Test
  void foldersNestOnlySoDeep() throws IOException {
    write("d/".repeat(31) + "config.json", new byte[1]);
    assertThat(ModelFolder.scan(model).companions()).hasSize(2);
    write("d/".repeat(32) + "config.json", new byte[1]);
    assertRefused(model, "nested over 32 deep");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      value = {
        "{'weight_map':{'a':'../outside'}} | is not in its folder",
        "{'weight_map':{'a':'OUTSIDE'}} | is not in its folder",
        "{'weight_map':{'a':'x/../../outside'}} | is not in its folder",
        "{'weight_map':{'a':'\\u0000'}} | is no file name",
        "{'weight_map':{'a':'" + INDEX + "'}} | where the format SAFETENSORS is needed",
        "{'weight_map':{'z':'" + FIRST + "'}} | which lacks it",
        "{'weight_map':{'a':'" + SECOND + "','b':'" + FIRST + "'}} | which lacks it",
        "{'weight_map':{'a':1}} | is not a string",
        "{'weight_map':{'a':'x','a':'y'}} | Duplicate",
        "{'weight_map':{'a':'x' | JSON is bad",
        "{'weight_map':{}}{} | goes on after",
        "{'metadata':NESTED | nested over 64 deep",
        "[] | not a JSON object"
      })
  void aBadIndexIsRefused(String json, String problem) throws IOException {
    Path outside = Files.copy(model.resolve(FIRST), directory.resolve("outside"));
    Files.writeString(
        model.resolve(INDEX),
        json.replace('\'', '"')
            .replace("OUTSIDE", outside.toString())
            .replace("NESTED", "[".repeat(100_000)));
    assertRefused(model, problem);
  }

  @Test
  void withNoIndexTwoFilesMustNotShareAName() throws IOException {
    Files.delete(model.resolve(INDEX));
    assertIsTheModel(model);
    write("a.npy", Samples.npy());
    assertThatThrownBy(() -> TensorFile.open(model))
        .hasMessageContainingAll("\"a\" is also in", "a.npy", FIRST);
  }

  @Test
  void withNoIndexNumberedShardsMustAllBeThere() throws IOException {
    Files.delete(model.resolve(INDEX));
    Path second = Files.move(model.resolve(SECOND), directory.resolve("second"));
    assertThatThrownBy(() -> TensorFile.open(model)).hasMessageContainingAll(SECOND, "missing");
    Files.move(model.resolve(FIRST), model.resolve("model-00000-of-00002.safetensors"));
    Files.move(second, model.resolve(FIRST));
    assertIsTheModel(model);
  }

  @Test
  void anUnshardedModelCountsBeforeAnIndexThatWasLeftBehind() throws IOException {
    Path unsharded = Files.copy(model.resolve(SECOND), model.resolve("model.safetensors"));
    try (TensorFile file = TensorFile.open(model)) {
      assertThat(file.files()).containsExactly(unsharded);
    }
    Files.writeString(
        model.resolve(INDEX),
        Files.readString(model.resolve(INDEX)).replace(SECOND, "model.safetensors"));
    assertIsTheModel(model);
  }

  @Test
  void anIndexWhoseShardsAnUnshardedModelReplacedIsLeftOut() throws IOException {
    Path unsharded = Files.move(model.resolve(SECOND), model.resolve("model.safetensors"));
    Files.delete(model.resolve(FIRST));
    ModelFolder folder = ModelFolder.scan(model);
    assertThat(folder.tensorFiles()).containsExactly(unsharded);
    assertThat(folder.leftOut()).containsOnlyKeys(model.resolve(INDEX));
  }

  @Test
  void ofManyFilesTheLaterOnesAreOpenedAgainAndMustNotHaveChanged() throws IOException {
    int count = Catalog.MAX_OPEN_FILES + 2;
    for (int i = 0; i < count; i++) {
      write("many/" + (1000 + i), Samples.npy((byte) i));
    }
    Path archive = model.resolve("many/z.npz");
    try (TensorMessage message =
        TensorMessage.builder().add("z", pool.copyOf(new byte[] {9})).build()) {
      NumPy.writeCompressedNpz(archive, message);
      try (TensorFile file = TensorFile.open(model.resolve("many"))) {
        file.verify();
        try (TensorMessage read = file.read(pool)) {
          for (int i = 0; i < count; i++) {
            assertThat(bytesOf(read.tensor("" + (1000 + i)))).containsExactly((byte) i);
          }
          assertThat(bytesOf(read.tensor("z"))).containsExactly(9);
        }
        NumPy.writeNpz(archive, message);
        assertThatThrownBy(() -> file.read(pool)).hasMessageContaining("z.npz: it has changed");
      }
    }
  }

  private Path write(String name, byte[] content) throws IOException {
    Files.createDirectories(model.resolve(name).getParent());
    return Files.write(model.resolve(name), content);
  }

  private void assertIsTheModel(Path path) throws IOException {
    try (TensorFile file = TensorFile.open(path);
        TensorMessage read = file.read(pool)) {
      assertThat(read.tensors().keySet()).containsExactly("a", "b", "é");
      assertThat(read.metadata()).isEqualTo(Map.of("format", "pt"));
      assertThat(bytesOf(read.tensor("b"))).containsExactly(3);
      assertThat(bytesOf(read.tensor("é"))).containsExactly(4, 5, 6, 7);
    }
  }

  private static void assertRefused(Path folder, String... problem) {
    assertThatThrownBy(() -> TensorFile.open(folder))
        .isInstanceOf(IOException.class)
        .hasMessageContainingAll(problem);
    assertThatThrownBy(() -> ModelFolder.scan(folder)).hasMessageContainingAll(problem);
  }
}
