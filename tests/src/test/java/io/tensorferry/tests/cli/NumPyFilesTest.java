package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.tensors.NumPy;
import io.tensorferry.tensors.TensorFile;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.DynamicTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestFactory;
import org.junit.jupiter.api.io.TempDir;

/** Real NumPy writes the files, and judges what the library and the command make of them. */
class NumPyFilesTest {
  private static final String PYTHON = "/usr/bin/python3";
  private static final Path SAMPLES = Path.of("shared/data/npy");

  private static final String WRITE =
      """
      import itertools, os, zipfile
      import numpy as np
      os.mkdir('in')
      random, arrays = np.random.default_rng(1), {}
      types = 'b1 u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 c8 c16'.split()
      for code, endian, order, shape in itertools.product(types, '<>', 'CF', [(), (0, 3), (2, 3, 5)]):
          values = random.uniform(0, 2 if code == 'b1' else 99, shape)
          values = values * (1 + 2j) if code[0] == 'c' else np.floor(values)
          arrays[f'a{len(arrays)}'] = np.array(values, dtype=endian + code, order=order)
      for i, (name, array) in enumerate(list(arrays.items())[::5]):
          with open(f'in/{name}.npy', 'wb') as file:
              np.lib.format.write_array(file, array, version=(i % 3 + 1, 0))
      arrays['caf\\u00e9 / 1'] = np.asfortranarray(random.normal(size=(700, 900)).astype('>f8'))
      np.savez('in/stored.npz', **arrays)
      np.savez('in/none.npz')
      with open('in/no extension', 'wb') as file:
          np.savez_compressed(file, **arrays)
      zipfile.ZIP64_LIMIT = zipfile.ZIP_FILECOUNT_LIMIT = 1
      with open('in/ZIP64.NPZ', 'wb') as file:
          np.savez_compressed(file, **dict(list(arrays.items())[:30]))
      assert b'PK\\x06\\x06' in open('in/ZIP64.NPZ', 'rb').read()
      np.savez('labels.npz', values=np.zeros(2), labels=np.array(['cat', 'dog']))
      np.zeros(2).dump('dumped.npy')
      np.save('pickle.npy', np.array([{}], dtype=object))
      np.save('structured.npy', np.zeros(2, dtype=[('a', '<i4'), ('b', '<f4')]))
      """;

  /** Takes a folder of originals, and one of copies. Prints how many copies it compared. */
  private static final String COMPARE =
      """
      import os, sys
      import numpy as np
      def arrays(path):
          loaded = np.load(path)
          return {'': loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
      copies = os.listdir(sys.argv[2])
      for name in copies:
          ours, theirs = arrays(f'{sys.argv[2]}/{name}'), arrays(f'{sys.argv[1]}/{name}')
          assert list(ours) == list(theirs), name
          for key, array in theirs.items():
              assert ours[key].dtype.str[1:] == array.dtype.str[1:], (name, key)
              assert np.array_equal(ours[key], array), (name, key)
      print(len(copies))
      """;

  /** In Python, since this JVM's locale may not spell the names. */
  private static final String SEND_DECOMPOSED =
      """
      import os, shutil, subprocess, sys
      os.mkdir('accents')
      try:
          shutil.copy('shard', 'accents/mode\\u0300le 1')
          with open('accents/index', 'w') as file:
              file.write('{"weight_map": {"scalar": "mod\\\\u00e8le 1"}}')
          subprocess.run(sys.argv[1:], check=True)
          assert sorted(os.listdir('out/accents')) == ['index', 'mode\\u0300le 1']
      finally:
          shutil.rmtree('accents')
          shutil.rmtree('out/accents', ignore_errors=True)
      """;

  private static final int FILES = 38;

  @TempDir static Path directory;

  private static boolean hasNumPy;

  @BeforeAll
  static void write() throws Exception {
    hasNumPy =
        Files.isExecutable(Path.of(PYTHON))
            && new ProcessBuilder(PYTHON, "-c", "import numpy").start().waitFor() == 0;
    if (hasNumPy) {
      python(WRITE);
    }
  }

  @BeforeEach
  void needsNumPy() {
    assumeTrue(hasNumPy, "needs " + PYTHON + " with NumPy (python3-numpy)");
  }

  @Test
  void numPyLoadsWhatTheLibraryReadsAndWritesBack() throws Exception {
    try (Stream<Path> files = Files.list(directory.resolve("in"))) {
      rewrite(files, "rewritten");
    }
    assertThat(python(COMPARE, "in", "rewritten")).isEqualToIgnoringNewLines("" + FILES);
  }

  @Test
  void numPyLoadsWhatArrivesAndAccentsSurvive() throws Exception {
    Fixtures.model(directory.resolve("shard"));
    try (Command receiver =
        Command.start("receive", "--listen", ":0", "--out", directory.resolve("out"), "--once")) {
      ProcessBuilder send =
          Command.builder("send", "in", "accents", "--to", receiver.awaitListening());
      assertThat(python(SEND_DECOMPOSED, send.command().toArray(String[]::new)))
          .hasLineCount(FILES + 2);
    }
    assertThat(python(COMPARE, "in", "out/in")).isEqualToIgnoringNewLines("" + FILES);
  }

  @Test
  void pickledAndStructuredArraysAreCalledThat() throws IOException {
    assertNamesPickledAndStructured(directory);
  }

  @Test
  void arraysThatAreNoTensorsTravelAndAreListed() throws Exception {
    List<String> names = List.of("labels.npz", "pickle.npy", "structured.npy", "dumped.npy");
    Path out = directory.resolve("odd");
    try (Command receiver = Command.start("receive", "--listen", ":0", "--out", out, "--once");
        Command inspect = Command.start("inspect", directory.resolve("labels.npz"))) {
      ProcessBuilder send = Command.builder("send", "--to", receiver.awaitListening());
      send.command().addAll(names);
      try (Command sender = Command.start(send.directory(directory.toFile()))) {
        sender.succeeds();
      }
      assertThat(inspect.succeeds())
          .containsSubsequence("1 tensor", "values", "unreadable labels: ");
    }
    for (String name : names) {
      assertThat(out.resolve(name)).hasSameBinaryContentAs(directory.resolve(name));
    }
  }

  // No test at all without the samples, since CI refuses skips and they are not ours to commit.
  @TestFactory
  Stream<DynamicTest> readsOthersSamplesIfTheyLieNextToTheCheckout() {
    return Stream.iterate(Path.of("").toAbsolutePath(), Objects::nonNull, Path::getParent)
        .map(parent -> parent.resolve(SAMPLES))
        .filter(Files::exists)
        .limit(1)
        .map(samples -> DynamicTest.dynamicTest(samples.toString(), () -> checkSamples(samples)));
  }

  private static void checkSamples(Path samples) throws Exception {
    rewrite(
        Stream.of("plain.npy", "c-order.npy", "f-order.npy", "compressed.npz", "uncompressed.npz")
            .map(samples::resolve),
        "samples");
    assertThat(python(COMPARE, samples.toString(), "samples")).isEqualToIgnoringNewLines("5");
    assertNamesPickledAndStructured(samples);
  }

  private static void assertNamesPickledAndStructured(Path folder) throws IOException {
    Map<String, String> kinds =
        Map.of("pickle", "pickled Python objects", "structured", "a structured NumPy array");
    for (Map.Entry<String, String> kind : kinds.entrySet()) {
      try (TensorPool pool = TensorPool.create();
          TensorFile file = TensorFile.open(folder.resolve(kind.getKey() + ".npy"))) {
        assertThatThrownBy(() -> file.read(pool)).hasMessageContaining(kind.getValue());
      }
    }
  }

  private static void rewrite(Stream<Path> files, String into) throws IOException {
    Path copies = Files.createDirectory(directory.resolve(into));
    for (Path path : files.toList()) {
      try (TensorPool pool = TensorPool.create();
          TensorFile file = TensorFile.open(path);
          TensorMessage message = file.read(pool)) {
        Path copy = copies.resolve(path.getFileName());
        if (file.format() == TensorFile.Format.NPY) {
          NumPy.writeNpy(copy, message.tensors().values().iterator().next());
        } else if (copy.endsWith("stored.npz") || copy.endsWith("uncompressed.npz")) {
          NumPy.writeNpz(copy, message);
        } else {
          NumPy.writeCompressedNpz(copy, message);
        }
      }
    }
  }

  private static String python(String script, String... arguments) throws Exception {
    ProcessBuilder builder =
        new ProcessBuilder(
            Stream.concat(Stream.of(PYTHON, "-c", script), Stream.of(arguments)).toList());
    builder.environment().put("LC_ALL", "C.UTF-8");
    try (Command python = Command.start(builder.directory(directory.toFile()))) {
      return python.succeeds();
    }
  }
}
