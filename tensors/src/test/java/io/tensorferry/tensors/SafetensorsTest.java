package io.tensorferry.tensors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.MessageLimits;
import io.tensorferry.tensors.internal.format.SafetensorsParser;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

class SafetensorsTest {
  private final TensorPool pool = TensorPool.create();
  @TempDir Path directory;

  @AfterEach
  void nothingLeaks() {
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  @Test
  void everyDtypeShapeAndNameSurvivesAndIsAligned() throws IOException {
    TensorMessage.Builder builder =
        TensorMessage.builder().metadata("ключ", "a\n\"😀\"").metadata("", "");
    builder
        .add("odd", noise(DType.U8, 3))
        .add("scalar", noise(DType.F64))
        .add("", noise(DType.F32, 4, 0));
    for (DType dtype : EnumSet.complementOf(EnumSet.of(DType.C128))) {
      builder.add("层😀\\\"\0" + dtype, noise(dtype, 3, 4));
    }
    Path file = directory.resolve("all");
    try (TensorMessage written = builder.build()) {
      Safetensors.write(file, written);
      try (TensorMessage read = Safetensors.read(file, pool);
          TensorMessage mapped = Safetensors.map(file)) {
        assertSame(read, written);
        assertSame(mapped, written);
        assertThat(mapped.tensor("odd").isWritable()).isFalse();
      }
    }
    SafetensorsParser.Header header = SafetensorsParser.parse(file);
    long offset = header.dataOffset();
    for (TensorSpec spec : header.tensors().values()) {
      assertThat(offset % Math.max(1, spec.dtype().bits() / 8)).as("offset of %s", spec).isZero();
      offset += spec.byteSize();
    }
    assertThat(offset).isEqualTo(Files.size(file));
  }

  @Test
  void writesTheFormatsExactBytes() throws IOException {
    Path file = directory.resolve("exact");
    try (TensorMessage message = TensorMessage.of("é", pool.copyOf(new byte[] {0, 1, 2}))) {
      Safetensors.write(file, message);
    }
    assertThat(file)
        .hasBinaryContent(bytes("{'é':{'dtype':'U8','shape':[3],'data_offsets':[0,3]}}  ", 3));
  }

  @Test
  void readsUnorderedUnalignedAndLooselyWrittenHeaders() throws IOException {
    String header =
        " {'b':{'shape':[1],'x':[{}],'data_offsets':[1,5],'dtype':'I32'},\r\n'__metadata__':null,"
            + entry("a", 1, 0, 1)
            + ","
            + entry("empty", 0, 1, 1)
            + "}\n ";
    Path file = Files.write(directory.resolve("loose"), bytes(header, 5));
    try (TensorMessage read = Safetensors.read(file, pool);
        TensorMessage mapped = Safetensors.map(file)) {
      assertThat(read.tensors().keySet()).containsExactly("a", "empty", "b");
      assertThat(mapped.tensor("b").ints().get(0)).isEqualTo(0x04030201);
      assertSame(mapped, read);
    }
  }

  @Test
  void aFileMayHaveNoTensors() throws IOException {
    Path file = Files.write(directory.resolve("none"), bytes("{}", 0));
    try (TensorMessage read = Safetensors.read(file, pool);
        TensorMessage mapped = Safetensors.map(file)) {
      assertThat(read.tensors()).isEmpty();
      assertThat(mapped.tensors()).isEmpty();
    }
  }

  @Test
  void mapsAFileOverTwoGibibytes() throws IOException {
    long size = (2L << 30) + 5;
    Path file =
        Files.write(
            directory.resolve("big"),
            bytes(
                "{" + entry("big", size, 0, size) + "," + entry("last", 1, size, size + 1) + "}",
                0));
    try (RandomAccessFile sparse = new RandomAccessFile(file.toFile(), "rw")) {
      sparse.seek(sparse.length() + size - 1);
      sparse.write(new byte[] {7, 9});
    }
    try (TensorMessage mapped = Safetensors.map(file)) {
      assertThat(mapped.tensor("big").bytes(size - 1, 1).get()).isEqualTo((byte) 7);
      assertThat(mapped.tensor("last").bytes().get()).isEqualTo((byte) 9);
    }
  }

  @Test
  void aBlockListReplacesAMappedFileAndKeepsItsPermissions() throws IOException {
    Path file = Files.write(directory.resolve("old"), bytes("{" + entry("a", 2, 0, 2) + "}", 2));
    Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rw-------"));
    try (TensorMessage old = Safetensors.map(file);
        Tensor parent = pool.copyOf(new byte[] {0, 1, 2, 3, 4, 5});
        TensorMessage blocks = TensorMessage.of("a", parent.blocks(2, 2, 0))) {
      Safetensors.write(file, blocks);
      assertThat(old.tensor("a").bytes()).isEqualTo(ByteBuffer.wrap(new byte[] {0, 1}));
    }
    assertThat(Files.readAllBytes(file)).endsWith(4, 5, 0, 1);
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(file)))
        .isEqualTo("rw-------");
    assertThat(directory.toFile().list()).containsExactly("old");
  }

  @Test
  void whatTheFormatCannotHoldLeavesTheOldFile() throws IOException {
    Path file = Files.writeString(directory.resolve("old"), "old");
    Map<String, DType> refused = Map.of("c", DType.C128, "__metadata__", DType.U8);
    refused.forEach(
        (name, dtype) -> {
          try (TensorMessage message = TensorMessage.of(name, noise(dtype, 1))) {
            assertThatThrownBy(() -> Safetensors.write(file, message))
                .isInstanceOf(IllegalArgumentException.class);
          }
        });
    assertThat(file).hasContent("old");
    assertThat(directory.toFile().list()).containsExactly("old");
  }

  @Test
  void aLongNameIsReadBack() throws IOException {
    Path file = directory.resolve("long");
    try (TensorMessage written = TensorMessage.of("n".repeat(65_535), noise(DType.U8, 1))) {
      Safetensors.write(file, written);
      try (TensorMessage read = Safetensors.read(file, pool)) {
        assertSame(read, written);
      }
    }
  }

  @Test
  void aNameOrAValueMayBeLongerThanAChannelCarries() throws IOException {
    String text = "x".repeat(21_000_000);
    String metadata = "\"__metadata__\":{\"k\":\"" + text + "\"},";
    Path file = directory.resolve("shard");
    Files.write(file, bytes("{" + metadata + entry(text, 2, 0, 2) + "}", 2));
    Path index = directory.resolve("index.json");
    Files.writeString(index, "{\"weight_map\":{\"" + text + "\":\"shard\"}}");
    try (TensorFile model = TensorFile.open(index);
        TensorMessage read = model.read(pool)) {
      assertThat(MessageLimits.PROTOCOL.refusal(read.descriptor)).contains("above the limit");
      Safetensors.write(file, read);
    }
    try (TensorMessage mapped = Safetensors.map(file)) {
      assertThat(text.equals(mapped.metadata().get("k"))).isTrue();
      assertThat(mapped.tensor(text).byteSize()).isEqualTo(2);
    }
  }

  @Test
  void aNewFileGetsTheUsualPermissions() throws IOException {
    try (TensorMessage message = TensorMessage.of("a", noise(DType.U8, 1))) {
      Safetensors.write(directory.resolve("new"), message);
    }
    assertThat(Files.getPosixFilePermissions(directory.resolve("new")))
        .isEqualTo(Files.getPosixFilePermissions(Files.createFile(directory.resolve("usual"))));
  }

  @Test
  void aReplacedFileKeepsItsOwnerAndGroup() throws IOException {
    Path file = Files.createFile(directory.resolve("old"));
    assumeTrue(Files.getAttribute(file, "unix:uid").equals(0), "needs root");
    Files.setAttribute(file, "unix:uid", 4711);
    Files.setAttribute(file, "unix:gid", 4712);
    Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("r--rw----"));
    Map<String, Object> before = Files.readAttributes(file, "unix:uid,gid,mode");
    try (TensorMessage message = TensorMessage.of("a", noise(DType.U8, 1))) {
      Safetensors.write(file, message);
    }
    assertThat(file).isNotEmptyFile();
    assertThat(Files.readAttributes(file, "unix:uid,gid,mode")).isEqualTo(before);
  }

  static Stream<Arguments> badFiles() {
    String a = entry("a", 4, 0, 4);
    byte[] latin1 = bytes("{" + a + "}", 4);
    latin1[10] = (byte) 0xe9;
    return Stream.of(
        arguments("bytes after its last tensor", bytes("{" + a + "}", 5)),
        arguments("hole of 1 bytes", bytes("{" + entry("a", 4, 1, 5) + "}", 5)),
        arguments("overlap", bytes("{" + a + "," + entry("b", 4, 2, 6) + "}", 6)),
        arguments("Duplicate", bytes("{" + a + "," + entry("a", 4, 4, 8) + "}", 8)),
        arguments("Duplicate", bytes("{'__metadata__':{'k':'1','k':'2'}}", 0)),
        arguments("takes 3 bytes", bytes("{" + entry("a", 3, 0, 4) + "}", 4)),
        arguments("takes 4 bytes", bytes("{" + entry("a", 4, 4, 0) + "}", 4)),
        arguments("\"C128\" is unknown", bytes("{" + a.replace("U8", "C128") + "}", 4)),
        arguments(
            "middle of a byte", bytes("{" + entry("a", 3, 0, 2).replace("U8", "F4") + "}", 2)),
        arguments("overflows", bytes("{" + a.replace("[4]", "[4294967296,4294967296]") + "}", 4)),
        arguments("shape is not a list", bytes("{" + a.replace("[4]", "[-4]") + "}", 4)),
        arguments("shape is not a list", bytes("{" + a.replace("[4]", "[4.0]") + "}", 4)),
        arguments(
            "shape is not a list",
            bytes("{" + a.replace("[4]", "[99999999999999999999]") + "}", 4)),
        arguments(
            "shape is not a list",
            bytes("{" + a.replace("[4]", "[4" + ",1".repeat(64) + "]") + "}", 4)),
        arguments("needs a dtype", bytes("{'a\\u001b\\n':{}}", 0)),
        arguments("is not a string", bytes("{'__metadata__':{'k':1}}", 0)),
        arguments("surrogate", bytes("{" + entry("\\ud800", 4, 0, 4) + "}", 4)),
        arguments("not a JSON object", bytes("[]", 0)),
        arguments("not a JSON object", bytes("", 0)),
        arguments("goes on after", bytes("{}{}", 0)),
        arguments("JSON is bad", bytes("{" + a, 4)),
        arguments("JSON is bad", bytes("{'a':{'x':" + "[".repeat(100_000), 0)),
        arguments("not UTF-8", latin1),
        arguments("above the limit", new byte[] {1, (byte) 0xe1, (byte) 0xf5, 5, 0, 0, 0, 0}),
        arguments("18446744073709551615", new byte[] {-1, -1, -1, -1, -1, -1, -1, -1}),
        arguments("git lfs pull", "version https://git-lfs".getBytes(StandardCharsets.UTF_8)));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("badFiles")
  void anInconsistentFileGetsOneClearError(String problem, byte[] content) throws IOException {
    assertRefused(content, problem);
  }

  @Test
  void everyTruncationIsCalledThat() throws IOException {
    byte[] whole = bytes("{" + entry("a", 4, 0, 4) + "}", 4);
    for (int length = 0; length < whole.length; length++) {
      assertRefused(Arrays.copyOf(whole, length), "truncated");
    }
  }

  private void assertRefused(byte[] content, String problem) throws IOException {
    Path file = Files.write(directory.resolve("bad"), content);
    assertThatThrownBy(() -> Safetensors.read(file, pool))
        .isInstanceOf(IOException.class)
        .hasMessageContainingAll(file.toString(), problem)
        .hasMessageMatching("\\P{Cntrl}+");
    assertThatThrownBy(() -> Safetensors.map(file)).hasMessageContaining(problem);
  }

  private static void assertSame(TensorMessage actual, TensorMessage expected) {
    assertThat(actual.metadata()).containsExactlyEntriesOf(expected.metadata());
    assertThat(actual.tensors().keySet()).isEqualTo(expected.tensors().keySet());
    expected
        .tensors()
        .forEach(
            (name, tensor) -> {
              assertThat(actual.tensor(name).spec()).isEqualTo(tensor.spec());
              assertThat(actual.tensor(name).bytes()).isEqualTo(tensor.bytes());
            });
  }

  private Tensor noise(DType dtype, long... shape) {
    Tensor tensor = pool.allocate(dtype, shape);
    byte[] values = new byte[(int) tensor.byteSize()];
    new Random(dtype.code()).nextBytes(values);
    tensor.bytes().put(values);
    return tensor;
  }

  private static String entry(String name, long length, long begin, long end) {
    return "'%s':{'dtype':'U8','shape':[%d],'data_offsets':[%d,%d]}"
        .formatted(name, length, begin, end);
  }

  /** A file with that header, in which ' stands for ", and the data 0, 1, 2... */
  private static byte[] bytes(String header, int dataBytes) {
    byte[] json = header.replace('\'', '"').getBytes(StandardCharsets.UTF_8);
    ByteBuffer file =
        ByteBuffer.allocate(8 + json.length + dataBytes).order(ByteOrder.LITTLE_ENDIAN);
    file.putLong(json.length).put(json);
    IntStream.range(0, dataBytes).forEach(i -> file.put((byte) i));
    return file.array();
  }
}
