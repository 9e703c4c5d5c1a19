package io.tensorferry.actors;

import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The loggers that the manual names, each after the public class that it speaks of. */
final class Logs {
  static final Logger CHANNEL = LoggerFactory.getLogger("io.tensorferry.actors.Channel");
  static final Logger LISTENER = LoggerFactory.getLogger("io.tensorferry.actors.Listener");
  static final Logger EXTENSION = LoggerFactory.getLogger("io.tensorferry.actors.Tensorferry");

  private Logs() {}
}
