package io.tensorferry.examples.runner;

import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;

/** Runs another class's {@code main} for only as long as the runner lives, however that ends. */
public final class Tethered {
  private Tethered() {}

  public static void main(String[] args) throws ReflectiveOperationException {
    Thread tether = new Thread(Tethered::haltWithTheRunner, "tether");
    tether.setDaemon(true);
    tether.start();
    try {
      Class.forName(args[0])
          .getMethod("main", String[].class)
          .invoke(null, (Object) Arrays.copyOfRange(args, 1, args.length));
    } catch (InvocationTargetException e) {
      Thread.currentThread()
          .getThreadGroup()
          .uncaughtException(Thread.currentThread(), e.getCause());
      System.exit(1);
    }
  }

  // The runner holds the other end of standard input, and never writes to it.
  private static void haltWithTheRunner() {
    try {
      System.in.transferTo(OutputStream.nullOutputStream());
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    } finally {
      Runtime.getRuntime().halt(1);
    }
  }
}
