package io.tensorferry.benchmarks.services;

/** How a replica serves its {@link Model}. */
enum Kind {
  /** A service that runs the model on one thread of its own. */
  OURS,
  OURS_BATCHED,
  /** A service that runs it with no change of thread. */
  OURS_ASYNC,
  /** No service: an actor that replies. */
  PLAIN_ACTOR,
  /** No service: a thread that receives and replies. */
  PLAIN_BLOCKING,
  /** Like {@link #OURS}. It skips a call that has been cancelled, or is past its deadline. */
  GRPC,
  /** It also skips a call whose time left does not cover the model's cost, which it was told. */
  GRPC_TUNED,
  GRPC_DIRECT;

  boolean isGrpc() {
    return name().startsWith("GRPC");
  }
}
