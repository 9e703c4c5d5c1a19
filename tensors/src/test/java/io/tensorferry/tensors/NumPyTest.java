package io.tensorferry.tensors;

import static io.tensorferry.tensors.Samples.bytesOf;
import static io.tensorferry.tensors.Samples.dictionary;
import static io.tensorferry.tensors.Samples.latin1;
import static io.tensorferry.tensors.Samples.npy;
import static io.tensorferry.tensors.Samples.zip;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.util.zip.ZipEntry.DEFLATED;
import static java.util.zip.ZipEntry.STORED;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Random;
import java.util.stream.Stream;
import java.util.zip.ZipFile;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class NumPyTest {
  private static final byte[] SIX = {1, 2, 3, 4, 5, 6};
  private static final int CRC_FIELD = 16;
  private static final int STORED_SIZE_FIELD = 20;
  private static final int SIZE_FIELD = 24;

  private final TensorPool pool = TensorPool.create();
  @TempDir Path directory;

  @AfterEach
  void nothingLeaks() {
    assertThat(pool.bytesInUse()).isZero();
    pool.close();
  }

  // The last four need several tiles: of whole slabs, and of parts of one.
  @ParameterizedTest
  @CsvSource({
    "|b1, BOOL, 1, 2 3",
    ">f2, F16, 2, 2 3 4",
    "<i4, I32, 4, 3 1 2 1 5",
    ">u8, U64, 8, 7",
    ">c8, C64, 4, 3 2",
    ">c16, C128, 8, 2 3 2",
    ">f8, F64, 8, ''",
    ">f4, F32, 4, 3 0 2",
    ">f4, F32, 4, 701 503",
    "<f8, F64, 8, 3 5 9001",
    ">i8, I64, 8, 131073 2",
    "<c16, C128, 8, 300 301 2"
  })
  void everyOrderGivesTheSameValues(String descr, DType dtype, int partBytes, String dimensions)
      throws IOException {
    long[] shape =
        Stream.of(dimensions.split(" "))
            .filter(text -> !text.isEmpty())
            .mapToLong(Long::parseLong)
            .toArray();
    TensorSpec spec = TensorSpec.of(dtype, shape);
    byte[] expected = new byte[(int) spec.byteSize()];
    new Random(1).nextBytes(expected);
    for (boolean fortran : new boolean[] {false, true}) {
      byte[] stored = new byte[expected.length];
      int width = dtype.bits() / 8;
      for (int i = 0; i < expected.length; i++) {
        long element = fortran ? columnMajor(i / width, shape) : i / width;
        int within = descr.startsWith(">") ? (i % width) ^ (partBytes - 1) : i % width;
        stored[(int) element * width + within] = expected[i];
      }
      byte[] file =
          npy(1, dictionary(descr, fortran, "(" + dimensions.replace(' ', ',') + ")"), stored);
      for (byte[] content : List.of(file, zip(DEFLATED, "a.npy", file))) {
        try (TensorMessage read = read(content)) {
          assertThat(read.tensor("a").spec()).isEqualTo(spec);
          assertThat(Arrays.mismatch(bytesOf(read.tensor("a")), expected)).isEqualTo(-1);
        }
      }
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "{'descr': '|u1', 'fortran_order': False, 'shape': (2L, 3L), }   \n",
        "{u'descr': u'<u1', u'fortran_order': False, u'shape': (2L, 3L)}\n",
        "{\"shape\":(2,3,),\"descr\":\"u1\",\"fortran_order\":False}",
        " { 'fortran_order' : False ,\r\n 'descr' : '=u1' , 'shape' : ( 2 , 3 ) }\r\n"
      })
  void readsTheHeadersOfPythonTwoAndOtherWritersInEveryVersion(String header) throws IOException {
    for (int version = 1; version <= 3; version++) {
      String padding = version == 1 ? "" : " ".repeat(70_000);
      try (TensorMessage read = read(npy(version, header + padding, SIX))) {
        assertThat(read.tensor("a").spec()).isEqualTo(TensorSpec.of(DType.U8, 2, 3));
        assertThat(bytesOf(read.tensor("a"))).isEqualTo(SIX);
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"a b.NPY, a b", "plain, plain", "wrong.safetensors, wrong.safetensors"})
  void theContentDecidesAndTheFileNamesTheArray(String name, String array) throws IOException {
    TensorFile file = TensorFile.open(Files.write(directory.resolve(name), npy(SIX)));
    try (file) {
      assertThat(file.format()).isEqualTo(TensorFile.Format.NPY);
      assertThatThrownBy(() -> file.read("other", pool)).isInstanceOf(NoSuchElementException.class);
    }
    assertThat(file.tensors()).isEqualTo(Map.of(array, TensorSpec.of(DType.U8, 6)));
    assertThatThrownBy(() -> file.read(pool)).isInstanceOf(IllegalStateException.class);
  }

  @Test
  void anArchiveMayHaveFoldersOtherFilesOrNothing() throws IOException {
    byte[] archive =
        zip(
            STORED,
            "é/",
            new byte[0],
            "é/x.NPY",
            npy(SIX),
            "__MACOSX/é/._x.npy",
            SIX,
            "bare",
            npy(),
            "notes.txt",
            SIX);
    try (TensorMessage read = read(archive);
        TensorMessage empty = read(zip(STORED))) {
      assertThat(read.tensors().keySet()).containsExactly("é/x", "bare", "notes.txt");
      assertThat(read.tensor("bare").byteSize()).isZero();
      assertThat(bytesOf(read.tensor("notes.txt"))).isEqualTo(SIX);
      assertThat(empty.tensors()).isEmpty();
    }
  }

  @Test
  void readsZip64Records() throws IOException {
    try (TensorMessage read = read(zip64(npy(SIX).length, 0))) {
      assertThat(bytesOf(read.tensor("a"))).isEqualTo(SIX);
    }
  }

  @Test
  void writesNumPysExactBytes() throws IOException {
    Path file = directory.resolve("exact");
    try (Tensor parent = pool.copyOf(SIX);
        Tensor blocks = parent.blocks(2, 2, 0)) {
      NumPy.writeNpy(file, blocks);
    }
    String header = "%-117s\n".formatted(dictionary("|u1", false, "(4,)").strip());
    assertThat(file).hasBinaryContent(npy(1, header, new byte[] {5, 6, 1, 2}));
  }

  @ParameterizedTest
  @ValueSource(ints = {STORED, DEFLATED})
  void writesArchivesThatTheJdkReadsToo(int method) throws IOException {
    Path file = directory.resolve("out");
    int[] values = new Random(1).ints(100_000, 0, 9).toArray();
    try (TensorMessage message =
        TensorMessage.builder()
            .add("层/x.npy", pool.copyOf(values, 1000, 100))
            .add("", pool.allocate(DType.C128, 0))
            .build()) {
      if (method == STORED) {
        NumPy.writeNpz(file, message);
      } else {
        NumPy.writeCompressedNpz(file, message);
      }
      try (ZipFile zip = new ZipFile(file.toFile());
          TensorMessage read = read(Files.readAllBytes(file))) {
        assertThat(zip.getEntry("层/x.npy.npy").getMethod()).isEqualTo(method);
        assertThat(read.tensors().keySet()).containsExactly("层/x.npy", "");
        assertThat(read.tensor("层/x.npy").bytes()).isEqualTo(message.tensor("层/x.npy").bytes());
        assertThat(read.tensor("").spec()).isEqualTo(TensorSpec.of(DType.C128, 0));
      }
    }
  }

  @Test
  void whatNumPyCannotHoldLeavesTheOldFile() throws IOException {
    Path file = Files.writeString(directory.resolve("old"), "old");
    try (TensorMessage half = TensorMessage.of("a", pool.allocate(DType.BF16, 1));
        TensorMessage nul = TensorMessage.of("a\0", pool.copyOf(SIX))) {
      assertThatThrownBy(() -> NumPy.writeNpy(file, half.tensor("a")))
          .hasMessageContainingAll("BF16", "safetensors");
      assertThatThrownBy(() -> NumPy.writeCompressedNpz(file, half)).hasMessageContaining("BF16");
      assertThatThrownBy(() -> NumPy.writeNpz(file, nul)).hasMessageContaining("NUL");
    }
    assertThat(file).hasContent("old");
    assertThat(directory.toFile().list()).containsExactly("old");
  }

  // Each spelling is one that numpy.load takes, in NumPy 1.24 or 2.4.
  @ParameterizedTest
  @CsvSource(
      delimiter = ':',
      quoteCharacter = '`',
      value = {
        "BOOL: bool;bool_;bool8;?;>?;b1;|b1",
        "I8: int8;byte;b;>b;i1",
        "U8: uint8;ubyte;B;=B;u1",
        "I16: int16;short;h;<h;i2",
        "U16: uint16;ushort;H;|u2",
        "I32: int32;intc;i;=i;i04",
        "U32: uint32;uintc;I;u+4",
        "I64: int64;int;int_;int0;intp;long;longlong;l;n;p;<q",
        "U64: uint64;uint;uint0;uintp;ulong;ulonglong;L;N;P;Q",
        "F16: float16;half;e;=f2",
        "F32: float32;single;f;=f4;|f4;f 4;f4,;1f4;()f4;(1,)f4;(1,1)f4;1,f4;() f4;()float32",
        "F64: float64;float;float_;double;d;<d",
        "C64: complex64;csingle;singlecomplex;F;c8",
        "C128: complex128;complex;complex_;cdouble;cfloat;D;c16"
      })
  void everySpellingOfATypeIsRead(DType dtype, String spellings) throws IOException {
    byte[] element = Arrays.copyOf(new byte[] {1}, dtype.bits() / 8);
    for (String descr : spellings.split(";", -1)) {
      try (TensorMessage read = read(npy(1, dictionary(descr, false, "()"), element))) {
        assertThat(read.tensor("a").dtype()).as(descr).isEqualTo(dtype);
        assertThat(bytesOf(read.tensor("a"))).as(descr).isEqualTo(element);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(
      strings = {"'>f'", "'1>f4'", "'>()f4'", "('>f4', ())", "('>f4', 1)", "(('>f', (1,)), ())"})
  void everySpellingOfBigEndianIsSwapped(String descr) throws IOException {
    String header = "{'descr': " + descr + ", 'fortran_order': False, 'shape': ()}";
    try (TensorMessage read = read(npy(1, header, ByteBuffer.allocate(4).putFloat(1.5f).array()))) {
      assertThat(read.tensor("a").floats().get()).isEqualTo(1.5f);
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      quoteCharacter = '`',
      value = {
        "'|O'; pickled Python objects",
        "'<U3'; strings",
        "'|S3'; strings",
        "'<M8[ns]'; dates",
        "'<V2'; bfloat16",
        "'<f16'; no tensor has",
        "'11u1'; no tensor has",
        "'(2,)u1'; structured",
        "'u1,u1'; structured",
        "('u1', (2,)); structured",
        "[('a]\\'', '<i4'), ('b', [('c', 'u1', (2,))])]; structured"
      })
  void anArrayThatNoTensorHoldsIsListedAndOnlyReadingItFails(String descr, String what)
      throws IOException {
    byte[] odd = npy(1, "{'descr': " + descr + ", 'fortran_order': False, 'shape': (3,)}", SIX);
    byte[] archive = zip(DEFLATED, "odd.npy", odd, "good.npy", npy(SIX));
    Path folder = Files.createDirectory(directory.resolve("folder"));
    Files.write(folder.resolve("odd.npy"), odd);
    Files.write(folder.resolve("good.npy"), npy(SIX));
    for (Path path : List.of(Files.write(directory.resolve("mixed"), archive), folder)) {
      try (TensorFile file = TensorFile.open(path);
          Tensor good = file.read("good", pool)) {
        file.verify();
        assertThat(bytesOf(good)).isEqualTo(SIX);
        assertThat(file.tensors()).containsOnlyKeys("good");
        assertThat(file.unreadable()).containsOnlyKeys("odd");
        assertThat(file.unreadable().get("odd")).contains(what, "shape [3]");
        assertThatThrownBy(() -> file.read("odd", pool))
            .isInstanceOf(IOException.class)
            .hasMessageContainingAll(path.toString(), "\"odd\"", what);
        assertThatThrownBy(() -> file.read(pool)).hasMessageContainingAll("\"odd\"", what);
      }
    }
  }

  @Test
  void anUnreadableArrayIsVerifiedToo() throws IOException {
    byte[] strings = zip(STORED, "a.npy", npy(1, dictionary("|S6", false, "()"), SIX));
    try (TensorFile file =
        TensorFile.open(Files.write(directory.resolve("bad"), patched(strings, CRC_FIELD, 1)))) {
      assertThatThrownBy(file::verify).hasMessageContaining("fails its CRC");
    }
  }

  static Stream<Arguments> refusedOnOpening() {
    byte[] one = zip(DEFLATED, "a.npy", npy(SIX));
    List<Object> padded = new ArrayList<>();
    byte[] bloated = npy(2, dictionary("u1", false, "(0,)") + " ".repeat(1_000_000), new byte[0]);
    for (int i = 0; i < 70; i++) {
      padded.addAll(List.of(i + ".npy", bloated));
    }
    return Stream.of(
        arguments("end of its fields", npy(2, "{'descr': " + "[".repeat(1_000_000), SIX)),
        arguments("nested over 64", npy(2, "{'descr': " + "(".repeat(1_000_000), SIX)),
        arguments("a PyTorch checkpoint", Samples.PYTORCH),
        arguments("a PyTorch checkpoint", Arrays.copyOf(Samples.PYTORCH, 60)),
        arguments(
            "a PyTorch checkpoint", latin1("\u0080\2\u008a\nl\u00fc\u009cF\u00f9 j\u00a8P\u0019.")),
        arguments("a Python pickle", latin1("\u0080\4\u0095\2\0\0\0\0\0\0\0}.")),
        arguments("a GGUF file", latin1("GGUF\3\0\0\0\0\0\0\0")),
        arguments("git lfs pull", Samples.LFS_POINTER),
        arguments("not a safetensors, .npy or .npz", latin1("<!DOCTYPE html>")),
        arguments("not a safetensors, .npy or .npz", latin1("{\"a\":" + "[".repeat(100_000))),
        arguments("not a safetensors, .npy or .npz", zip(STORED, "readme", SIX)),
        arguments("version is 4.0", npy(4, "", SIX)),
        arguments("above the limit", latin1("\u0093NUMPY\2\0\377\377\377\377")),
        arguments("after its array", npy(1, dictionary("u1", false, "(5,)"), SIX)),
        arguments("needs 1099511627776", npy(1, dictionary("u1", false, "(1099511627776,)"), SIX)),
        arguments("overflows", npy(1, dictionary("u1", false, "(4294967296,4294967296)"), SIX)),
        arguments("a dimension", npy(1, dictionary("u1", false, "(-6,)"), SIX)),
        arguments("a dimension", npy(1, dictionary("u1", false, "(".repeat(60_000)), SIX)),
        arguments("64 dimensions", npy(1, dictionary("u1", false, "(" + "1,".repeat(99)), SIX)),
        arguments("twice", npy(1, "{'descr': 'u1', 'descr': 'u1'}", SIX)),
        arguments("needs descr", npy(1, "{'descr': 'u1', 'shape': (6,)}", SIX)),
        arguments("a string", npy(1, "{'descr': __import__('os')\033}", SIX)),
        arguments("two arrays named", zip(STORED, "a.npy", npy(SIX), "a", npy(SIX))),
        arguments("does not start with", zip(STORED, "a.npy", SIX)),
        arguments("cannot hold", patched(one, SIZE_FIELD, 1 << 30)),
        arguments("cannot hold", patched(one, STORED_SIZE_FIELD, 1 << 30)),
        arguments("cannot hold", zip64(1L << 50, 0)),
        arguments("directory is above the limit", zip64(npy(SIX).length, 1L << 31)),
        arguments("encrypted", patched(one, 8, 1)),
        arguments("zip bomb", withItsMemberTwice(one)),
        arguments("headers are above the limit", zip(DEFLATED, padded.toArray())));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("refusedOnOpening")
  void anotherKindOfFileOrALieGetsOneClearError(String problem, byte[] content) throws IOException {
    Path file = Files.write(directory.resolve("bad"), content);
    assertThatThrownBy(() -> TensorFile.open(file))
        .isInstanceOf(IOException.class)
        .hasMessageContainingAll(file.toString(), problem)
        .hasMessageMatching("\\P{Cntrl}+");
  }

  static Stream<Arguments> refusedOnReading() {
    String header = dictionary("u1", false, "(6,)");
    int size = npy(1, header, SIX).length;
    return Stream.of(
        arguments("fails its CRC", patched(zip(STORED, "a.npy", npy(SIX)), CRC_FIELD, 1)),
        arguments("fails its CRC", patched(zip(DEFLATED, "a.npy", npy(SIX)), CRC_FIELD, 1)),
        arguments(
            "longer than it claims",
            patched(zip(DEFLATED, "a.npy", npy(1, header, new byte[1 << 22])), SIZE_FIELD, size)),
        arguments(
            "shorter than it claims",
            patched(zip(DEFLATED, "a.npy", npy(1, header, new byte[1])), SIZE_FIELD, size)));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("refusedOnReading")
  void damagedElementsAreFoundByReadingButNotByListing(String problem, byte[] content)
      throws IOException {
    try (TensorFile file = TensorFile.open(Files.write(directory.resolve("bad"), content))) {
      assertThat(file.tensors()).containsOnlyKeys("a");
      assertThatThrownBy(file::verify).hasMessageContainingAll("bad", problem);
      assertThatThrownBy(() -> file.read(pool)).hasMessageContainingAll("bad", problem);
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"cut.npy", "cut.npz"})
  void everyTruncationIsCalledThat(String name) throws IOException {
    byte[] whole = name.endsWith("y") ? npy(SIX) : zip(STORED, "a.npy", npy(SIX));
    for (int length = 0; length < whole.length; length++) {
      Path file = Files.write(directory.resolve(name), Arrays.copyOf(whole, length));
      assertThatThrownBy(() -> TensorFile.open(file)).hasMessageContaining("truncated");
    }
  }

  private TensorMessage read(byte[] content) throws IOException {
    try (TensorFile file = TensorFile.open(Files.write(directory.resolve("a"), content))) {
      file.verify();
      return file.read(pool);
    }
  }

  private static long columnMajor(long rowMajor, long[] shape) {
    long position = 0;
    for (int axis = shape.length - 1; axis >= 0; axis--) {
      position = position * shape[axis] + rowMajor % shape[axis];
      rowMajor /= shape[axis];
    }
    return position;
  }

  private static int directoryOf(byte[] archive) {
    return new String(archive, ISO_8859_1).lastIndexOf("PK\1\2");
  }

  /** Sets a field of the directory's last record. */
  private static byte[] patched(byte[] archive, int field, int value) {
    return ByteBuffer.wrap(archive.clone())
        .order(ByteOrder.LITTLE_ENDIAN)
        .putInt(directoryOf(archive) + field, value)
        .array();
  }

  private static byte[] withItsMemberTwice(byte[] archive) {
    int end = archive.length - 22;
    int record = end - directoryOf(archive);
    return ByteBuffer.allocate(archive.length + record)
        .order(ByteOrder.LITTLE_ENDIAN)
        .put(archive, 0, end)
        .put(archive, end - record, record + 22)
        .putInt(end + record + 12, 2 * record)
        .array();
  }

  /** One array whose sizes and offsets are all in ZIP64 fields, and may be false. */
  private static byte[] zip64(long size, long directoryError) {
    byte[] plain = zip(STORED, "a.npy", npy(SIX));
    int start = directoryOf(plain);
    ByteBuffer zip = ByteBuffer.allocate(plain.length + 104).order(ByteOrder.LITTLE_ENDIAN);
    zip.put(plain, 0, plain.length - 22);
    zip.putLong(start + STORED_SIZE_FIELD, -1).putShort(start + 30, (short) 28);
    zip.putInt(start + 42, -1);
    zip.putShort((short) 1).putShort((short) 24).putLong(size).putLong(npy(SIX).length).putLong(0);
    int end = zip.position();
    zip.put(latin1("PK\6\6")).putLong(44).put(new byte[12]).putLong(1).putLong(1);
    zip.putLong(end - start + directoryError).putLong(start);
    zip.put(latin1("PK\6\7")).putInt(0).putLong(end).putInt(1);
    return zip.put(latin1("PK\5\6")).putInt(0).putInt(-1).putLong(-1).array();
  }
}
