package io.tensorferry.examples.runner;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Assumptions.assumeTrue;
import static org.junit.jupiter.api.Named.named;

import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.examples.Programs;
import io.tensorferry.examples.Python;
import io.tensorferry.examples.pythonworkers.Classifier;
import io.tensorferry.examples.runner.Example.Role;
import io.tensorferry.examples.weights.PythonTrainer;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class ExamplesTest {
  static Stream<Named<Example>> examples() {
    return Example.ALL.stream()
        .filter(example -> !example.name().equals("code-object")) // CodeObjectExampleTest has it.
        .map(example -> named(example.name(), example));
  }

  @AfterEach
  void noProcessIsLeft() {
    assertThat(ProcessHandle.current().children()).isEmpty();
  }

  @ParameterizedTest
  @MethodSource("examples")
  void givesTheRightResults(Example example) {
    if (example.name().equals("weights-python")) {
      assumeTrue(Python.with().isPresent(), PythonTrainer.NEEDS);
    }
    if (List.of("python-workers", "versions").contains(example.name())) {
      assumeTrue(Python.with("torch").isPresent(), Classifier.NEEDS);
    }
    assertThatCode(() -> Runner.run(example, List.of())).doesNotThrowAnyException();
  }

  @Test
  void inferenceRunsTheModelThatItIsGiven() {
    Example inference = Example.named("inference").orElseThrow();

    assertThatCode(() -> Runner.run(inference, Runner.modelOption("built-in")))
        .doesNotThrowAnyException();
    assertThatThrownBy(() -> Runner.run(inference, Runner.modelOption("missing.onnx")))
        .hasMessageContaining("Worker exited with status 1");
  }

  @Test
  void aWrongResultFailsTheRunAndEndsTheOtherProcess() {
    assertThatThrownBy(() -> runBesideAnIdleListener(new Role(Wrong.class, "right")))
        .hasMessageContaining("Wrong printed no line like: right");
  }

  @Test
  void leakedPoolMemoryFailsTheRun() {
    assertThatThrownBy(() -> runBesideAnIdleListener(new Role(Leaky.class, "right")))
        .hasMessageContaining("Leaky exited with status 1");
  }

  @Test
  void examplesUseOnlyThePublicApi() throws IOException {
    try (Stream<Path> files = Files.walk(Path.of("src/main/java"))) {
      assertThat(files.filter(Files::isRegularFile))
          .isNotEmpty()
          .allSatisfy(file -> assertThat(file).content().doesNotContain(".internal."));
    }
  }

  private static void runBesideAnIdleListener(Role role) throws Exception {
    Runner.run(new Example("test", List.of(new Role(Idle.class, "")), role), List.of());
  }

  public static final class Idle {
    public static void main(String[] args) throws InterruptedException {
      System.out.println("listening on nothing");
      Thread.currentThread().join();
    }
  }

  public static final class Wrong {
    public static void main(String[] args) {
      System.out.println("wrong");
    }
  }

  public static final class Leaky {
    private static final List<Tensor> KEPT = new ArrayList<>();

    public static void main(String[] args) {
      System.out.println("right");
      Programs.run(
          Behaviors.setup(
              context -> {
                KEPT.add(Tensorferry.get(context.getSystem()).allocate(DType.U8, 1));
                return Behaviors.stopped();
              }));
    }
  }
}
