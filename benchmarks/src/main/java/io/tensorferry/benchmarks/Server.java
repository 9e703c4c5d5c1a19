package io.tensorferry.benchmarks;

import io.tensorferry.actors.Endpoint;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Scanner;

/**
 * The second process. It prints its address, then each {@link Usage} or further listener that its
 * input asks for, and ends with that input.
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
      Node node = new Node(arguments[0]);
      System.out.println(node.serve());
      new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
          .lines()
          .forEach(name -> System.out.println(answerTo(name, node)));
    } catch (RuntimeException e) {
      System.err.println("the server failed: " + e);
    }
    Runtime.getRuntime().halt(0);
  }

  /** Starts another listener, for streams or for plain channels. */
  Endpoint listen(boolean streams, boolean onLoop) {
    questions.println("listen " + streams + " " + onLoop);
    return Endpoint.parse(answer());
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

  private static Object answerTo(String question, Node node) {
    Scanner words = new Scanner(question);
    if (!words.next().equals("listen")) {
      return Usage.valueOf(question).ofThisProcess();
    }
    boolean streams = words.nextBoolean();
    boolean onLoop = words.nextBoolean();
    return streams ? StreamScenario.serve(node, onLoop) : node.placed(onLoop).serve();
  }

  private String answer() {
    return answers
        .lines()
        .findFirst()
        .orElseThrow(() -> new IllegalStateException("the server has ended"));
  }
}
