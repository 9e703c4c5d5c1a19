package io.tensorferry.tests.codeobject;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import io.tensorferry.gpu.CodeObject;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.TreeMap;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The reader against LLVM's own programs. */
class CompiledObjectTest {
  private static final String TARGET = "gfx906:sramecc+:xnack-";

  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(ints = {3, 4, 5})
  void agreesWithReadelf(int version) throws IOException {
    Path file = Llvm.build(folder, Llvm.SAMPLE, TARGET, version);

    CodeObject object = CodeObject.read(file).get(0);

    assertAgrees(object, file);
    assertThat(object.target()).isEqualTo(TARGET);
    assertThat(object.version()).isEqualTo(version);
    assertThat(object.variables()).hasSize(4);
    assertThat(object.kernels()).hasSize(3).anyMatch(kernel -> kernel.vgprSpillCount() > 0);
    assertThat(object.kernels().get(0).arguments()).anyMatch(CodeObject.Argument::isImplicit);
  }

  @Test
  void readsWhatTheLinkerAndTheBundlerMake() throws IOException {
    Path first = Llvm.compile(folder, "__kernel void first(int n) {}", TARGET, 4);
    Path second = Llvm.compile(folder, "__kernel void second() {}", TARGET, 4);
    Path both = Llvm.link(first, second.toString());
    Path other = Llvm.build(folder, "__global int unused;", "gfx1030", 5);
    Path bundle = Llvm.bundle(folder, new TreeMap<>(Map.of(TARGET, both, "gfx1030", other)));

    List<CodeObject> objects = CodeObject.read(bundle);

    assertThat(objects).extracting(CodeObject::target).containsExactly("gfx1030", TARGET);
    assertThat(objects.get(0).kernels()).isEmpty();
    assertThat(objects.get(1).kernels()).hasSize(2);
    assertAgrees(objects.get(1), both);

    CodeObject stripped = CodeObject.read(Llvm.link(first, "--strip-all")).get(0);
    assertThat(stripped.kernels()).extracting(CodeObject.Kernel::name).containsExactly("first");
    assertThatIOException().isThrownBy(stripped::bytes).withMessageContaining("do not strip");
    assertThatIOException()
        .isThrownBy(() -> CodeObject.read(first))
        .withMessageContaining("ld.lld -shared");
  }

  @Test
  void anEmptyVariableAtTheEndIsNotCalledDamage() throws IOException {
    String source = "__attribute__((visibility(\"protected\"))) global char some[8], none[0];";
    Path file = Llvm.build(folder, source, TARGET, 4);

    assertThatIOException()
        .isThrownBy(() -> CodeObject.read(file))
        .withMessageContainingAll("\"none\" is empty", "give it a size");
  }

  @Test
  void namesEachProcessorAsLlvmDoes() throws IOException {
    List<String> command = new ArrayList<>(List.of("llvm-readobj-15", "-h"));
    List<String> ours = new ArrayList<>();
    for (int machine = 0x20; machine <= 0x47; machine++) {
      if (machine != 0x27 && machine != 0x43) { // Unassigned in LLVM 15.
        byte[] bytes = Generated.object(4);
        bytes[48] = (byte) machine;
        bytes[49] = 0;
        command.add(Files.write(folder.resolve("m" + machine), bytes).toString());
        ours.add(CodeObject.read(bytes).get(0).target());
      }
    }

    assertThat(
            Pattern.compile("EF_AMDGPU_MACH_AMDGCN_(\\w+)")
                .matcher(Llvm.run(command.toArray(String[]::new)))
                .results()
                .map(match -> match.group(1).toLowerCase(Locale.ROOT)))
        .isEqualTo(ours);
  }

  private static void assertAgrees(CodeObject object, Path file) throws IOException {
    Readelf expected = Readelf.of(file);
    assertThat(object.kernels()).usingRecursiveComparison().isEqualTo(expected.kernels());
    assertThat(object.variables()).usingRecursiveComparison().isEqualTo(expected.variables());
    assertThat(object.bytes()).isEqualTo(Files.readAllBytes(file));
  }
}
