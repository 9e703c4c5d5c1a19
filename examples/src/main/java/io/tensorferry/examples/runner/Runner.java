package io.tensorferry.examples.runner;

import static java.util.Objects.requireNonNull;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.stream.Collectors;

/** {@code examples/run NAME}: exits 0 if the results are right, 1 if not, and 2 on wrong usage. */
public final class Runner {
  private static final long PATIENCE_MINUTES = 3;

  private Runner() {}

  public static void main(String[] args) throws IOException, InterruptedException {
    boolean withModel =
        args.length == 2 && List.of("inference", "python-workers").contains(args[0]);
    Optional<Example> example =
        args.length == 1 || withModel ? Example.named(args[0]) : Optional.empty();
    if (example.isEmpty()) {
      System.err.println(
          "usage: examples/run [--pekko] "
              + Example.ALL.stream().map(Example::name).collect(Collectors.joining(" | "))
              + "\n       examples/run [--pekko] (inference | python-workers) MODEL");
      System.exit(2);
    }
    try {
      run(example.get(), withModel ? modelOption(args[1]) : List.of());
    } catch (ExecutionException e) {
      System.err.println(args[0] + " failed: " + requireNonNull(e.getCause()).getMessage());
      System.exit(1);
    }
  }

  static List<String> modelOption(String model) {
    return List.of("-Dexample.model=" + model);
  }

  /** Returns if every process gave its result. Either way, none is left running. */
  static void run(Example example, List<String> options)
      throws IOException, InterruptedException, ExecutionException {
    List<Child> children = new ArrayList<>();
    try {
      for (Example.Role listener : example.listeners()) {
        children.add(new Child(listener, options, List.of("127.0.0.1:0")));
      }
      List<String> addresses = new ArrayList<>();
      for (Child listener : children) {
        addresses.addAll(List.of(await(listener.address).split(" ", -1)));
      }
      List<CompletableFuture<Void>> results = children.stream().map(child -> child.result).toList();
      for (Example.Role dialler : example.diallers()) {
        children.add(new Child(dialler, options, addresses));
      }
      await(CompletableFuture.anyOf(allOrFirstFailure(results), allSucceed(children)));
      for (Example.Role latecomer : example.latecomers()) {
        children.add(new Child(latecomer, options, addresses));
      }
      await(allSucceed(children));
    } finally {
      for (Child child : children) {
        child.kill();
      }
    }
  }

  private static CompletableFuture<?> allSucceed(List<Child> children) {
    return allOrFirstFailure(children.stream().map(child -> child.succeeded).toList());
  }

  private static CompletableFuture<?> allOrFirstFailure(List<CompletableFuture<Void>> results) {
    CompletableFuture<Void> all =
        CompletableFuture.allOf(results.toArray(CompletableFuture<?>[]::new));
    for (CompletableFuture<Void> result : results) {
      var unused =
          result.whenComplete(
              (done, failure) -> {
                if (failure != null) {
                  all.completeExceptionally(failure);
                }
              });
    }
    return all;
  }

  private static <T> T await(CompletableFuture<T> result)
      throws InterruptedException, ExecutionException {
    try {
      return result.get(PATIENCE_MINUTES, TimeUnit.MINUTES);
    } catch (TimeoutException e) {
      throw new ExecutionException(
          new TimeoutException("it did not finish in " + PATIENCE_MINUTES + " minutes"));
    }
  }
}
