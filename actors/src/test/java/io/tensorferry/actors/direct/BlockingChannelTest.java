package io.tensorferry.actors.direct;

import static io.tensorferry.actors.direct.Fixtures.ANY_PORT;
import static io.tensorferry.actors.direct.Fixtures.LARGE;
import static io.tensorferry.actors.direct.Fixtures.consume;
import static io.tensorferry.actors.direct.Fixtures.filled;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Outcome;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeoutException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.ValueSource;

@ParameterizedClass
@ValueSource(strings = {"tcp", "shm"})
class BlockingChannelTest {
  private static final Duration BRIEFLY = Duration.ofMillis(100);

  private final ExecutorService other = Executors.newSingleThreadExecutor();
  private final BlockingTensorferry ferry;
  private final TensorPool pool;
  private final BlockingListener listener;
  private final BlockingChannel client;
  private final BlockingChannel server;

  BlockingChannelTest(String provider) throws Exception {
    ferry =
        BlockingTensorferry.create(
            ConfigFactory.parseString(
                "tensorferry.channel { budget = 1, window = 4KiB, providers = ["
                    + provider
                    + "] }"));
    pool = ferry.pool();
    listener = ferry.listen(ANY_PORT);
    Future<BlockingChannel> accepted = other.submit(() -> listener.accept());
    client = ferry.connect(listener.endpoint());
    server = accepted.get();
  }

  @AfterEach
  void nothingHasLeaked() throws IOException {
    other.shutdownNow();
    ferry.close();
    assertThat(pool.bytesInUse()).isZero();
  }

  @Test
  void manyThreadsWaitForRoomInAShortQueue() throws Exception {
    ChannelSettings tight =
        ferry
            .settings()
            .withOverrides(ConfigFactory.parseString("max-queued-sends = 1, max-queued-bytes = 1"));
    Future<BlockingChannel> accepted = other.submit(() -> listener.accept());
    BlockingChannel shared = ferry.connect(listener.endpoint(), tight);
    BlockingChannel receiver = accepted.get();
    ExecutorService senders = Executors.newFixedThreadPool(8);
    try {
      List<Future<Outcome>> sent = new ArrayList<>();
      for (int i = 0; i < 40; i++) {
        sent.add(senders.submit(() -> shared.send(filled(pool, LARGE, 1))));
      }
      for (Future<Outcome> unused : sent) {
        assertThat(consume(receiver.receive(Duration.ofSeconds(60)).orElseThrow())).isOne();
      }
      for (Future<Outcome> outcome : sent) {
        assertThat(outcome.get()).isEqualTo(Outcome.SENT);
      }
    } finally {
      senders.shutdownNow();
    }
  }

  @Test
  void anAbortDeliversWhatWasSentAndThenFailsThePeer() throws Exception {
    client.send(filled(pool, 4, 7));
    client.abort("no disk");
    assertThat(consume(server.receive().orElseThrow())).isEqualTo(7);
    assertThatThrownBy(server::receive)
        .hasMessageContaining("no disk")
        .isInstanceOfSatisfying(
            ChannelClosedException.class,
            e -> assertThat(e.reason().kind()).isEqualTo(CloseReason.Kind.PEER_LOST));
  }

  @Test
  void aSenderThatOutrunsItsReceiverWaitsAndLosesNothing() throws Exception {
    int sent = 0;
    try {
      for (; sent < 100; sent++) {
        client.send(filled(pool, 256, sent), send -> send.within(BRIEFLY));
      }
    } catch (TransferFailedException e) {
      assertThat(e.outcome()).isEqualTo(Outcome.NOT_SENT);
    }
    assertThat(sent).as("sends that fit the window and the budget").isLessThan(10);

    int resumeAt = sent;
    Future<?> sender =
        other.submit(
            () -> {
              try (client) {
                for (int i = resumeAt; i < 500; i++) {
                  client.send(filled(pool, 256, i));
                }
              }
              return null;
            });
    for (int i = 0; i < 500; i++) {
      assertThat(consume(server.receive().orElseThrow())).isEqualTo(i);
    }
    assertThat(server.receive()).isEmpty();
    sender.get();
  }

  @Test
  void aTimedOutOrInterruptedReceiveLosesNothing() throws Exception {
    assertThatThrownBy(() -> server.receive(Duration.ofMillis(1)))
        .isInstanceOf(TimeoutException.class);
    Thread.currentThread().interrupt();
    assertThatThrownBy(server::receive).isInstanceOf(InterruptedException.class);

    client.send(filled(pool, 4, 1));
    assertThat(consume(server.receive(Duration.ofDays(1_000_000)).orElseThrow())).isEqualTo(1);
  }

  @Test
  void anInterruptCancelsASend() throws Exception {
    client.send(filled(pool, LARGE, 1));
    try (TensorMessage stuck = filled(pool, LARGE, 2)) {
      Thread.currentThread().interrupt();
      assertThatThrownBy(() -> client.lend(stuck)).isInstanceOf(InterruptedException.class);
      assertThat(Thread.interrupted()).isFalse();
    }
    assertThat(consume(server.receive().orElseThrow())).isEqualTo(1);
    client.close();
    assertThat(server.receive()).isEmpty();
  }

  @Test
  void anInterruptedCloseSaysWhatWasNotDelivered() throws Exception {
    client.send(filled(pool, LARGE, 1));
    client.send(filled(pool, 4, 2));
    Thread.currentThread().interrupt();
    assertThatThrownBy(client::close)
        .isInstanceOf(ChannelClosedException.class)
        .hasMessageContaining("undelivered sends: 1");
    assertThat(Thread.interrupted()).isTrue();
    client.close();
  }

  @Test
  void closingTheOwnerEndsEveryWaitAndEveryLoop() throws Exception {
    assertThatThrownBy(() -> listener.nextRequest(Duration.ZERO))
        .isInstanceOf(TimeoutException.class);
    assertThatThrownBy(() -> ferry.listen(listener.endpoint()))
        .isInstanceOf(IOException.class)
        .hasMessageContaining("cannot listen");
    client.send(filled(pool, LARGE, 1));
    Future<Optional<TensorMessage>> waiting = other.submit(() -> client.receive());

    ferry.close();
    assertThat(waiting.get()).isEmpty();
    assertThatThrownBy(listener::accept).isInstanceOf(ClosedChannelException.class);
    listener.close();
    assertThat(Thread.getAllStackTraces().keySet())
        .noneMatch(thread -> thread.getName().startsWith("tensorferry-tensorferry-"));
  }
}
