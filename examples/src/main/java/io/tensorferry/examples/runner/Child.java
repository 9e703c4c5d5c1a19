package io.tensorferry.examples.runner;

import java.io.BufferedReader;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;

/** One process of an example. Its output is shown under its name, and searched for its result. */
final class Child {
  private static final String LISTENING = "listening on ";

  final CompletableFuture<String> address = new CompletableFuture<>();
  final CompletableFuture<Void> result = new CompletableFuture<>();
  final CompletableFuture<Void> succeeded = new CompletableFuture<>();

  private final Example.Role role;
  private final Process process;

  Child(Example.Role role, List<String> jvmOptions, List<String> arguments) throws IOException {
    this.role = role;
    List<String> command =
        new ArrayList<>(
            List.of(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-Xmx256m",
                // These programs are short, so they start faster without the optimizing compiler.
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "--enable-native-access=ALL-UNNAMED",
                "-cp",
                System.getProperty("java.class.path"),
                Tethered.class.getName(),
                role.main().getName()));
    command.addAll(1, jvmOptions);
    command.addAll(arguments);
    process = new ProcessBuilder(command).redirectErrorStream(true).start();
    new Thread(this::follow, role.main().getSimpleName()).start();
  }

  void kill() throws InterruptedException {
    process.destroyForcibly().waitFor();
  }

  private void follow() {
    String name = role.main().getSimpleName();
    try (BufferedReader output = process.inputReader()) {
      for (String line = output.readLine(); line != null; line = output.readLine()) {
        System.out.println("[" + name + "] " + line);
        if (line.matches(role.result())) {
          result.complete(null);
        }
        if (line.startsWith(LISTENING)) {
          address.complete(line.substring(LISTENING.length()));
        }
      }
      int status = process.waitFor();
      if (status != 0) {
        throw new IOException(name + " exited with status " + status);
      }
      if (!result.isDone()) {
        throw new IOException(name + " printed no line like: " + role.result());
      }
      succeeded.complete(null);
      address.completeExceptionally(new IOException(name + " never listened"));
    } catch (IOException | InterruptedException e) {
      succeeded.completeExceptionally(e);
      address.completeExceptionally(e);
    }
  }
}
