package io.tensorferry.benchmarks;

import akka.stream.Attributes;
import akka.stream.javadsl.Keep;
import akka.stream.javadsl.Sink;
import akka.stream.javadsl.Source;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.streams.TensorStreams;
import java.util.concurrent.atomic.AtomicLong;

/** Whether a sink and a source keep up with a plain channel. Both ends' halves are here. */
final class StreamScenario {
  private static final Load LOAD = Load.of(Load.MIB, 16, Load.Storage.POOL);

  private StreamScenario() {}

  static void measure(Rig rig) {
    measure(rig, true);
    measure(rig, false);
  }

  private static void measure(Rig rig, boolean onLoop) {
    Node node = rig.node();
    TensorStreams streams =
        TensorStreams.connect(node.system, rig.server().listen(true, onLoop), node.settings);
    try (Flow plain = new Flow(node.placed(onLoop), rig.server().listen(false, onLoop), LOAD)) {
      rig.compare(
          "Streams vs a plain channel, 1 MiB, on the " + (onLoop ? "loop" : "default dispatcher"),
          () -> gbPerSecond(rig, streams, onLoop),
          () -> plain.gbPerSecond(rig.seconds()),
          "GB/s",
          Table.Target.atLeast(0.9));
    }
  }

  static Endpoint serve(Node node, boolean onLoop) {
    return TensorStreams.listen(node.system, Endpoint.of("127.0.0.1", 0), node.settings)
        .to(
            Sink.foreach(
                client -> {
                  Messages in = new Messages(node.ferry.pool(), LOAD, false);
                  var unused =
                      client
                          .source()
                          .to(Sink.foreach(in::checkAndClose))
                          .addAttributes(placement(node, onLoop))
                          .run(node.system);
                }))
        .run(node.system)
        .toCompletableFuture()
        .join();
  }

  private static Attributes placement(Node node, boolean onLoop) {
    return onLoop ? TensorStreams.loopAttributes(node.system) : Attributes.none();
  }

  /** From the first message to the end of the stream, when all are delivered. */
  private static double gbPerSecond(Rig rig, TensorStreams streams, boolean onLoop) {
    Messages out = new Messages(rig.node().ferry.pool(), LOAD, true);
    AtomicLong startNs = new AtomicLong();
    AtomicLong sent = new AtomicLong();
    Source.repeat(out)
        .takeWhile(
            messages -> {
              long nowNs = System.nanoTime();
              startNs.compareAndSet(0, nowNs);
              return nowNs - startNs.get() < rig.seconds() * 1e9;
            })
        .map(
            messages -> {
              sent.incrementAndGet();
              return messages.nextToSend();
            })
        .toMat(streams.sink(), Keep.right())
        .addAttributes(placement(rig.node(), onLoop))
        .run(rig.node().system)
        .toCompletableFuture()
        .join();
    return (double) sent.get() * LOAD.bytes() / (System.nanoTime() - startNs.get());
  }
}
