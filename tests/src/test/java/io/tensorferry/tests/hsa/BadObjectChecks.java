package io.tensorferry.tests.hsa;

import static io.tensorferry.tests.hsa.Modules.GFX900;
import static io.tensorferry.tests.hsa.Modules.GFX906;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;
import static org.assertj.core.api.Assertions.assertThatIllegalStateException;

import io.tensorferry.gpu.HsaModule;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tests.codeobject.Llvm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What cannot be loaded gives an error, leaves nothing behind and crashes nothing. */
class BadObjectChecks {
  @TempDir static Path folder;
  private static byte[] sample;

  @BeforeAll
  static void build() throws IOException {
    sample = Modules.build(folder, Llvm.SAMPLE, GFX900, 4);
    HsaModule.load(GFX900, sample).close();
  }

  @Test
  void aTruncatedObjectIsRefusedAtEveryLength() {
    for (int length = 0; length < sample.length; length++) {
      byte[] start = Arrays.copyOf(sample, length);
      assertThatIOException()
          .isThrownBy(() -> HsaModule.load(GFX900, start))
          .withMessageContaining(length < 4 ? "" : "truncated");
    }
  }

  @Test
  void anotherProcessorsOrFeaturesCodeNamesBothTargets() throws IOException {
    assertThatIOException()
        .isThrownBy(() -> HsaModule.load(GFX906, sample))
        .withMessage(
            "the code is for gfx900:xnack-, but hsa:1 is a gfx906:sramecc-:xnack-: compile it with"
                + " -mcpu=gfx906:sramecc-:xnack-");
    // Version 3 cannot say "either", so a plain gfx900 has the feature on.
    byte[] plain = Files.readAllBytes(Llvm.build(folder, "kernel void k() {}", "gfx900", 3));
    assertThatIOException()
        .isThrownBy(() -> HsaModule.load(GFX900, plain))
        .withMessageContaining("the code is for gfx900:xnack+");
  }

  @Test
  void ofSeveralEqualFitsNoneIsGuessed() throws IOException {
    Path first = Llvm.build(folder, "kernel void first() {}", "gfx906:sramecc-", 4);
    Path second = Llvm.build(folder, "kernel void second() {}", "gfx906:xnack-", 4);
    Path bundle = Llvm.bundle(folder, Map.of("gfx906:sramecc-", first, "gfx906:xnack-", second));

    assertThatIOException()
        .isThrownBy(() -> HsaModule.load(GFX906, Files.readAllBytes(bundle)))
        .withMessageContaining("2 code objects fit hsa:1 equally well");
  }

  @Test
  void whatOnlyRocrRefusesNamesTheStepAndLeavesNothing() throws IOException {
    String source = "extern global int missing; kernel void k(global int *o) { *o = missing; }";
    byte[] code =
        Modules.build(
            folder, "__attribute__((visibility(\"default\"))) " + source, GFX900, /* version= */ 4);
    List<Long> before = Modules.held();

    assertThatIllegalStateException()
        .isThrownBy(() -> HsaModule.load(GFX900, code))
        .withMessageContainingAll(
            "hsa_executable_load_agent_code_object", "VARIABLE_UNDEFINED", "link the code object");
    assertThat(Modules.held()).isEqualTo(before);
  }

  @Test
  void aModuleThatFindsNoMemoryLoadsOnceThereIsSome() throws IOException {
    byte[] code = Modules.withWeights(folder, 160 << 20, GFX900);
    try (TensorPool pool = TensorPool.create();
        Tensor hog = pool.on(GFX900).allocate(DType.U8, 896 << 20)) {
      List<Long> before = Modules.held();

      assertThatIllegalStateException()
          .isThrownBy(() -> HsaModule.load(hog.device(), code))
          .withMessageContainingAll(
              "hsa_executable_load_agent_code_object", "OUT_OF_RESOURCES", "out of memory");
      assertThat(Modules.heldOn(GFX900)).isLessThanOrEqualTo(before.get(2));
    }
    try (HsaModule module = HsaModule.load(GFX900, code)) {
      assertThat(module.variable("weights").byteSize()).isEqualTo(160 << 20);
    }
  }

  @Test
  void mutantsLoadOrAreRefused() throws IOException {
    Map<Mutants.Fate, Integer> fates = new Mutants(folder).tryAll(0, 3000, seed -> {});

    assertThat(fates.keySet()).containsExactlyInAnyOrder(Mutants.Fate.values());
  }
}
