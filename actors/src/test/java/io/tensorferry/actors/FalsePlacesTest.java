package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.actors.CloseReason.Kind;
import io.tensorferry.verbs.internal.shm.OwnSlabs;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.function.Consumer;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A peer whose places or returns are false ends its channel, and leaves nothing held. */
class FalsePlacesTest {
  private static final int BYTES = 128 << 10;
  private static final int SLAB_BYTES = 1 << 20;

  private static final int ID = 0;
  private static final int OFFSET = 8;
  private static final int LENGTH = 16;
  private static final int DESCRIPTOR = 24;
  private static final int KIND = 28;
  private static final int SECOND = 32;

  private final SimPair pair = new SimPair(6);
  private final SimEnd sender = pair.dialler;
  private final SimEnd receiver = pair.listener;

  /** Each changes the two places of a message of two tensors. */
  enum Lie {
    PAST_THE_END("outside its file", at -> at.putLong(SECOND + OFFSET, SLAB_BYTES - BYTES + 64)),
    OVERFLOWING("outside its file", at -> at.putLong(OFFSET, Long.MAX_VALUE - 63)),
    BEFORE_THE_START("empty or longer", at -> at.putLong(OFFSET, -64)),
    TOO_LONG("empty or longer", at -> at.putLong(SECOND + LENGTH, BYTES + 1)),
    TOO_SHORT("only a part", at -> at.putLong(LENGTH, BYTES - 1)),
    OF_NO_KIND("unknown kind", at -> at.putShort(KIND, (short) 3)),
    PARTLY_LENT("lent only some", at -> at.putShort(SECOND + KIND, (short) 0)),
    MISALIGNED("misaligned", at -> at.putLong(OFFSET, at.getLong(OFFSET) + 1)),
    IN_PIECES(
        "in pieces", at -> at.putLong(LENGTH, BYTES - 64).putLong(SECOND + LENGTH, BYTES + 64));

    final String complaint;
    final Consumer<ByteBuffer> edit;

    Lie(String complaint, Consumer<ByteBuffer> edit) {
      this.complaint = complaint;
      this.edit = edit;
    }
  }

  @BeforeEach
  void share() {
    assumeTrue(OwnSlabs.areShared(), "needs memfds");
    pair.sharePools();
    receiver.configure("guaranteed-budget = 0");
  }

  @ParameterizedTest
  @EnumSource
  void inASlabThatIsNew(Lie lie) {
    pair.establish();
    tell(lie, 0);
  }

  /** That one is checked on the loop, and a new one off it. */
  @ParameterizedTest
  @EnumSource
  void inASlabThatIsMappedAlready(Lie lie) {
    pair.establish();
    send(0);
    tell(lie, 1);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void outsideItsFileWhileTheReceiversMemoryWaits(boolean mappedAlready) {
    receiver.configure("receive-mode = posted");
    pair.establish();
    if (mappedAlready) {
      receiver.tell(Channel.post(Patterns.message(receiver.pool, 9, BYTES, BYTES)));
      send(0);
    }
    SimFrames.watch(sender, SimFrames.PLACES, Lie.PAST_THE_END.edit);
    send(1);
    receiver.tell(Channel.post(Patterns.message(receiver.pool, 9, BYTES, BYTES), "waiting"));
    expectProtocolError(receiver, "outside its file");
    assertThat(receiver.events(Channel.Returned.class))
        .extracting(Channel.Returned::token)
        .containsExactly("waiting");
  }

  /** An honest peer's file looks the same through the /proc of another PID namespace. */
  @ParameterizedTest
  @ValueSource(ints = {ID, DESCRIPTOR})
  void aFileThatIsNotThereIsAskedForInChunks(int field) {
    pair.establish();
    SimFrames.watch(sender, SimFrames.PLACES, at -> at.putInt(field, Integer.MAX_VALUE));
    send(4);
    assertThat(Patterns.check(receiver.events(Channel.Received.class).get(0).message()))
        .isEqualTo(4);
    assertThat(sender.info().bytesCopied()).containsOnlyKeys(CopyReason.NOT_SHARED);
    pair.close();
  }

  @Test
  void aBlockReturnedTwiceIsNotFreedTwice() {
    pair.establish();
    send(0);
    send(1);
    SimFrames.watch(receiver, SimFrames.RETURN, body -> body.putLong(0, 0));
    receiver.events(Channel.Received.class).forEach(received -> received.message().close());
    expectProtocolError(sender, "returned message 0, which it does not hold");
  }

  /** The first was copied, and the others were never sent. */
  @ParameterizedTest
  @ValueSource(longs = {0, 2, -1})
  void aBlockThatThePeerNeverHadCannotBeReturned(long number) {
    pair.establish();
    sender.send(Patterns.message(sender.pool, 0, 10), 0);
    send(1);
    SimFrames.watch(receiver, SimFrames.RETURN, body -> body.putLong(0, number));
    receiver.events(Channel.Received.class).get(1).message().close();
    expectProtocolError(sender, "returned message " + number + ", which it does not hold");
  }

  private void tell(Lie lie, int receivedBefore) {
    SimFrames.watch(sender, SimFrames.PLACES, lie.edit);
    send(1);
    assertThat(receiver.events(Channel.Received.class)).hasSize(receivedBefore);
    expectProtocolError(receiver, lie.complaint);
  }

  private void send(int seed) {
    sender.send(Patterns.message(sender.pool, seed, BYTES, BYTES), seed);
    pair.world.runFor(Duration.ofSeconds(1));
  }

  private void expectProtocolError(SimEnd victim, String complaint) {
    pair.awaitEnd();
    assertThat(victim.closed().reason().kind()).isEqualTo(Kind.PROTOCOL_ERROR);
    assertThat(victim.closed().reason().message()).contains(complaint);
    // A charge that is never refunded would be lost to every channel of the system.
    assertThat(victim.services.receiving.budget()).extracting("borrowedBytes").hasToString("0");
  }
}
