package io.tensorferry.actors.internal;

/** Another module's event that holds memory, and is closed if it becomes a dead letter. */
public interface Perishable extends AutoCloseable {
  @Override
  void close();
}
