package io.tensorferry.verbs.internal.tcp;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.Memory;
import java.io.IOException;
import java.nio.channels.SocketChannel;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A bulk send that comes before its receive waits in the stream. */
class HeldSendTest extends TcpFixture {
  private SocketChannel peer;
  private Party party;
  private QueuePair bulk;

  @BeforeEach
  void holdASendBetweenTwoMessages() throws IOException {
    peer = dial();
    party = greet(peer).open(provider, loop);
    bulk = start(party.pair(0, 0, false), address(1, new byte[0]));
    write(peer, message(random(1)), send(bulk, 5, random(20_000)), message(random(2)));
    await(() -> party.messages.size() == 1 && party.poll() == 0);
    assertThat(loop.step(0)).as("a held stream keeps the loop awake").isZero();
  }

  @Test
  void itArrivesOnceTheReceiveIsPosted() throws IOException {
    Memory target = memory(new byte[20_000]);
    bulk.postReceive(1, whole(target));
    assertThat(awaitDone(party, 1))
        .containsExactly(new Party.Done(1, WorkStatus.SUCCESS, 20_000, 5));
    assertThat(contents(target)).isEqualTo(random(20_000));
    await(() -> party.messages.size() == 2);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void theStreamGoesOnUnpolledIfThePairEnds(boolean byClosing) throws IOException {
    if (byClosing) {
      party.closeFabric();
    } else {
      bulk.toError();
    }
    await(() -> party.messages.size() == 2);
    assertThat(party.messages.get(1)).isEqualTo(random(2));
  }
}
