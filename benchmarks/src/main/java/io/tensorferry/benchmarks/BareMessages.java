package io.tensorferry.benchmarks;

import akka.actor.typed.ActorRef;
import akka.actor.typed.Behavior;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The heap that one message costs with no channel: a tensor handle and a message at each end, and
 * three actor messages (the send, the arrival and the next post) of two fields, in Akka's
 * envelopes.
 */
final class BareMessages {
  private static final int MESSAGES = 200_000;

  private enum Step {
    SEND,
    RECEIVED,
    POST
  }

  private record Note(Step step, TensorMessage message) {}

  private BareMessages() {}

  static double heapBytesPerMessage(Node node) {
    try (Tensor tensor = node.ferry.allocateUninitialized(DType.U8, Load.SMALL.bytes())) {
      CompletableFuture<Boolean> done = new CompletableFuture<>();
      ActorRef<Note> actor = node.spawnOnLoop(relay(tensor, done));
      long before = Usage.ALLOCATED.ofThisProcess();
      actor.tell(note(Step.SEND, tensor));
      done.join();
      return (double) (Usage.ALLOCATED.ofThisProcess() - before) / MESSAGES;
    }
  }

  private static Behavior<Note> relay(Tensor tensor, CompletableFuture<Boolean> done) {
    AtomicInteger left = new AtomicInteger(MESSAGES);
    return Behaviors.receive(
        (context, note) -> {
          if (note.step == Step.RECEIVED) {
            context.getSelf().tell(new Note(Step.POST, note.message));
            return Behaviors.same();
          }
          note.message.close();
          if (note.step == Step.POST && left.decrementAndGet() == 0) {
            done.complete(true);
            return Behaviors.stopped();
          }
          context.getSelf().tell(note(note.step == Step.SEND ? Step.RECEIVED : Step.SEND, tensor));
          return Behaviors.same();
        });
  }

  private static Note note(Step step, Tensor tensor) {
    return new Note(step, TensorMessage.of("t0", tensor.share()));
  }
}
