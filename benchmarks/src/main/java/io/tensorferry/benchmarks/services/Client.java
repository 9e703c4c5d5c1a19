package io.tensorferry.benchmarks.services;

import io.grpc.ManagedChannel;
import io.tensorferry.services.ServiceClient;
import java.util.List;

/** A client with connections of its own, of the library that serves a kind. */
record Client(Caller caller, Runnable closer) implements AutoCloseable {
  static Client of(Kind kind, List<Replica> replicas, boolean idempotent) {
    List<Integer> ports = replicas.stream().map(replica -> replica.port(kind)).toList();
    if (kind.isGrpc()) {
      ManagedChannel channel = Grpc.channel(ports, idempotent);
      return new Client(Grpc.calling(channel), channel::shutdownNow);
    }
    ServiceClient client = Ours.client(ports);
    return new Client(Ours.calling(idempotent ? client.idempotent() : client), client::close);
  }

  @Override
  public void close() {
    closer.run();
  }
}
