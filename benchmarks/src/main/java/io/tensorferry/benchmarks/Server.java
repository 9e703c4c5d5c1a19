package io.tensorferry.benchmarks;

import io.tensorferry.actors.Endpoint;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;

/**
 * The second process. It prints its address, then each {@link Usage} that its input names, and ends
 * with that input.
 */
final class Server implements AutoCloseable {
  final Endpoint endpoint;

  private final Process process;
  private final BufferedReader answers;
  private final PrintStream questions;

  Server(String provider) throws IOException {
    process =
        new ProcessBuilder(Main.javaCommand(Server.class, provider))
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    answers = process.inputReader(StandardCharsets.UTF_8);
    questions = new PrintStream(process.getOutputStream(), true, StandardCharsets.UTF_8);
    endpoint = Endpoint.parse(answer());
  }

  public static void main(String[] arguments) {
    try {
      System.out.println(new Node(arguments[0]).serve());
      new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
          .lines()
          .forEach(name -> System.out.println(Usage.valueOf(name).ofThisProcess()));
    } catch (RuntimeException e) {
      System.err.println("the server failed: " + e);
    }
    Runtime.getRuntime().halt(0);
  }

  long used(Usage usage) {
    questions.println(usage);
    return Long.parseLong(answer());
  }

  @Override
  public void close() {
    questions.close();
    process.onExit().join();
  }

  private String answer() {
    return answers
        .lines()
        .findFirst()
        .orElseThrow(() -> new IllegalStateException("the server has ended"));
  }
}
