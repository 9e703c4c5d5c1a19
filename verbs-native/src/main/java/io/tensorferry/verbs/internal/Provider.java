package io.tensorferry.verbs.internal;

/** One way to carry queue pairs. One instance serves all of an actor system's channels. */
public interface Provider extends AutoCloseable {
  ProviderKind kind();

  /**
   * Opens this end of one channel. Off the loop, from several threads at once. The first call loads
   * whatever is native; a constructor never does.
   *
   * @throws VerbsException if the provider cannot work here, naming the cause and the remedy
   */
  Fabric open(FabricContext context);

  /** Like {@link #open}, for a peer that cannot poll shared memory. */
  default Fabric openWithoutRings(FabricContext context) {
    return open(context);
  }

  /** Drops what has been cached but idle since the last call. Off the loop. */
  default void trimIdle() {}

  /** Frees what the channels shared, once every fabric is closed. Off the loop. */
  @Override
  void close();
}
