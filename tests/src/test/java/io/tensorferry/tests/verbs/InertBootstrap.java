package io.tensorferry.tests.verbs;

import io.tensorferry.verbs.internal.Bootstrap;

/** A connection that carries nothing, for providers that do not use it. */
public record InertBootstrap(boolean isDialler) implements Bootstrap {
  @Override
  public void receiveWith(Receiver receiver) {}

  @Override
  public void send(byte[] message) {}

  @Override
  public void close() {}
}
