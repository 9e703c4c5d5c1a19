package io.tensorferry.actors.internal.loop;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The loggers that the manual names, each after the public class that it speaks of. */
public final class Logs {
  public static final Logger CHANNEL = LoggerFactory.getLogger("io.tensorferry.actors.Channel");
  public static final Logger LISTENER = LoggerFactory.getLogger("io.tensorferry.actors.Listener");
  public static final Logger EXTENSION =
      LoggerFactory.getLogger("io.tensorferry.actors.Tensorferry");

  private Logs() {}
}
