package io.tensorferry.actors.internal.akka;

/** Another module's event that holds memory, and is closed if it becomes a dead letter. */
public interface HoldsMemory extends AutoCloseable {
  @Override
  void close();
}
