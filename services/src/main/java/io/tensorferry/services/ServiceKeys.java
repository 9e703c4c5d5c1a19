package io.tensorferry.services;

/** The metadata keys of services, which docs/contributing/protocol.md describes. */
final class ServiceKeys {
  /** In a request: its id, which the reply repeats. */
  static final String REQUEST = "tensorferry.request";

  /** In a request: the method's name. Without it, the default method runs. */
  static final String METHOD = "tensorferry.method";

  /** In a client's hello: it understands {@link #DRAINING}. */
  static final String SERVICE = "tensorferry.service";

  /** In a message with no tensors: the server wants no more requests. */
  static final String DRAINING = "tensorferry.draining";

  private ServiceKeys() {}
}
