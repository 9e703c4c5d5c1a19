package io.tensorferry.cluster.internal.fetch;

import static io.tensorferry.cluster.Member.PATIENCE;
import static io.tensorferry.cluster.Member.await;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.TestProbe;
import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Asker;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.cluster.OnCluster;
import io.tensorferry.cluster.TensorLease;
import io.tensorferry.cluster.internal.members.LocalMember;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletionStage;
import org.junit.jupiter.api.Test;

class ReplyQueueTest extends OnCluster {
  private static final int BYTES = 32 << 20;

  @Test
  void aMemberThatDoesNotReadHoldsOneVersionAndNotAll() throws Exception {
    try (Guest guest = guest("")) {
      LocalMember stalled =
          new LocalMember(guest.member().system, (kind, message) -> new IOException(message));
      TestProbe<Channel.Event> events = guest.member().probe();
      Asker asker = Asker.create(stalled.system, events.ref());
      // It takes a reply only when the test accepts that.
      stalled.serve(
          Fetcher.CHANNEL,
          asker.handler(),
          stalled.ferry.settings().withReceiveMode(ReceiveMode.OFFERS));
      ActorRef<Channel.Command> channel = await(stalled.open(Fetcher.CHANNEL, a.address));
      List<TensorLease> versions = new ArrayList<>();
      List<CompletionStage<TensorMessage>> replies = new ArrayList<>();
      for (int i = 0; i < 3; i++) {
        versions.add(
            a.cluster().lease(TensorMessage.of("w", a.pool().allocate(DType.U8, BYTES)), PATIENCE));
        String ref = versions.get(i).ref().toString();
        FetchRequest request =
            new FetchRequest(ref.substring(ref.lastIndexOf('/') + 1), null, PATIENCE);
        replies.add(asker.ask(channel, request.toMessage(), PATIENCE));
      }
      Channel.Offer offer = nextOffer(events);
      await(b.cluster().fetch(versions.get(2).ref(), PATIENCE)).close();

      versions.forEach(TensorLease::close);

      a.awaitTrue(() -> a.pool().bytesInUse() == BYTES);
      offer.acceptIntoPool();
      for (int i = 1; i < 3; i++) {
        nextOffer(events).acceptIntoPool();
      }
      try (TensorMessage first = await(replies.get(0))) {
        assertThat(first.byteSize()).isEqualTo(BYTES);
      }
      assertThat(replies.get(2).toCompletableFuture())
          .failsWithin(PATIENCE)
          .withThrowableThat()
          .withMessageContaining("NOT_LEASED");
    }
  }

  private static Channel.Offer nextOffer(TestProbe<Channel.Event> events) {
    return events.receiveMessage() instanceof Channel.Offer offer ? offer : nextOffer(events);
  }
}
