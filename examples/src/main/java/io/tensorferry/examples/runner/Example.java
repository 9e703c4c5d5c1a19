package io.tensorferry.examples.runner;

import io.tensorferry.examples.backpressure.PostingReceiver;
import io.tensorferry.examples.backpressure.ResumingSender;
import io.tensorferry.examples.blocking.BlockingReceiver;
import io.tensorferry.examples.blocking.BlockingSender;
import io.tensorferry.examples.codeobject.GpuServer;
import io.tensorferry.examples.codeobject.Shipper;
import io.tensorferry.examples.embeddings.Clients;
import io.tensorferry.examples.embeddings.Server;
import io.tensorferry.examples.hello.Receiver;
import io.tensorferry.examples.hello.Sender;
import io.tensorferry.examples.inference.Client;
import io.tensorferry.examples.inference.Worker;
import io.tensorferry.examples.kvcache.Decoder;
import io.tensorferry.examples.kvcache.Prefill;
import io.tensorferry.examples.lending.Follower;
import io.tensorferry.examples.lending.Publisher;
import io.tensorferry.examples.pythonworkers.Classifier;
import io.tensorferry.examples.reconnect.FickleReceiver;
import io.tensorferry.examples.reconnect.PersistentSender;
import io.tensorferry.examples.replicas.Callers;
import io.tensorferry.examples.replicas.Scorer;
import io.tensorferry.examples.streams.Batches;
import io.tensorferry.examples.streams.Scaler;
import io.tensorferry.examples.versions.JvmReplica;
import io.tensorferry.examples.versions.PythonReplica;
import io.tensorferry.examples.versions.TorchTrainer;
import io.tensorferry.examples.weights.Gateway;
import io.tensorferry.examples.weights.PythonTrainer;
import io.tensorferry.examples.weights.Replica;
import io.tensorferry.examples.weights.Trainer;
import java.util.Collections;
import java.util.List;
import java.util.Optional;

/**
 * An example's processes. The listeners start first, and the others get their addresses. Latecomers
 * start once the listeners have printed their results.
 */
record Example(String name, List<Role> listeners, List<Role> diallers, List<Role> latecomers) {
  /** A main class, and a pattern for the line that it prints when all has gone well. */
  record Role(Class<?> main, String result) {}

  private static final String HELLO = "\\Qreceived F32[2, 3] [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]\\E";
  private static final Role REPLICA = new Role(Replica.class, "received version 3");

  static final List<Example> ALL =
      List.of(
          new Example(
              "hello",
              List.of(new Role(Receiver.class, HELLO)),
              new Role(Sender.class, "delivered: true")),
          new Example(
              "blocking",
              List.of(new Role(BlockingReceiver.class, HELLO)),
              new Role(BlockingSender.class, "delivered")),
          new Example(
              "embeddings",
              List.of(new Role(Server.class, "served 50 clients and rejected 1")),
              new Role(Clients.class, "50 clients checked 1000 look-ups")),
          new Example(
              "inference",
              Collections.nCopies(2, new Role(Worker.class, "took 256 requests")),
              new Role(Client.class, "512 results equal a local run's, \\d+ with speech")),
          new Example(
              "replicas",
              Collections.nCopies(3, new Role(Scorer.class, "drained")),
              new Role(Callers.class, "checked 1500 scores")),
          new Example(
              "python-workers",
              List.of(),
              new Role(Classifier.class, "32 images scored alike in \\d+ classes")),
          new Example(
              "streams",
              List.of(new Role(Scaler.class, "served one stream to its end")),
              new Role(Batches.class, "checked 100 batches")),
          new Example(
              "kv-cache",
              List.of(new Role(Decoder.class, "checked every byte of \\d+ requests.*")),
              new Role(Prefill.class, "of 60 requests, 6 were cancelled, [1-6] of them in time")),
          new Example(
              "back-pressure",
              List.of(new Role(PostingReceiver.class, "received 100 batches in order")),
              new Role(ResumingSender.class, "sent 100 batches and resumed [1-9]\\d* times")),
          new Example(
              "lending",
              Collections.nCopies(2, new Role(Follower.class, "serving version 3")),
              new Role(Publisher.class, "version 3 is on 2 replicas")),
          new Example(
              "reconnect",
              List.of(new Role(FickleReceiver.class, "received 30 batches in order")),
              new Role(PersistentSender.class, "delivered 30 batches, reconnecting [1-9] times")),
          new Example(
              "code-object",
              List.of(new Role(GpuServer.class, "the variable holds all 262144 weights")),
              new Role(Shipper.class, "delivered the code and its weights")),
          new Example(
              "weights",
              List.of(
                  new Role(Trainer.class, "version 3 is on 3 replicas, for 4198400 bytes sent")),
              Collections.nCopies(3, REPLICA),
              List.of(new Role(Replica.class, "fetched version 3"))),
          new Example(
              "versions",
              List.of(
                  new Role(TorchTrainer.class, "version 3 is on 1 replica, and another may join")),
              List.of(new Role(JvmReplica.class, "jvm replica: version 5, .*")),
              List.of(new Role(PythonReplica.class, "python replica: version 5, .*"))),
          new Example(
              "weights-python",
              List.of(new Role(Gateway.class, "version 3 is on 3 replicas")),
              List.of(
                  REPLICA,
                  REPLICA,
                  REPLICA,
                  new Role(PythonTrainer.class, "the replicas predict as version 3 does")),
              List.of()));

  Example(String name, List<Role> listeners, Role dialler) {
    this(name, listeners, List.of(dialler), List.of());
  }

  static Optional<Example> named(String name) {
    return ALL.stream().filter(each -> each.name.equals(name)).findAny();
  }
}
