package io.tensorferry.verbs.internal.shm;

import static io.tensorferry.verbs.internal.shm.StoreChoice.EPOCHS_PER_ROUND;
import static org.assertj.core.api.Assertions.assertThat;

import org.junit.jupiter.api.Test;

class StoreChoiceTest {
  private long nowNs;
  private final StoreChoice choice = new StoreChoice(() -> nowNs);

  @Test
  void followsTheFasterKindAndKeepsTryingTheOther() {
    assertThat(streamedInRound(10, 20)).isEqualTo(1);
    assertThat(streamedInRound(20, 10)).isEqualTo(1);
    assertThat(streamedInRound(20, 10)).isEqualTo(EPOCHS_PER_ROUND - 1);
    assertThat(streamedInRound(10, 20)).isEqualTo(EPOCHS_PER_ROUND - 1);
    assertThat(streamedInRound(10, 20)).isEqualTo(1);
  }

  @Test
  void aLullDoesNotCountAgainstTheKindInUse() {
    nowNs += 1_000_000;
    streamedInRound(10, 20);
    assertThat(streamedInRound(10, 20)).isEqualTo(1);
  }

  private int streamedInRound(long plainNs, long streamingNs) {
    int streamed = 0;
    for (int epoch = 0; epoch < EPOCHS_PER_ROUND; epoch++) {
      boolean streams = choice.streams(StoreChoice.EPOCH_BYTES);
      nowNs += streams ? streamingNs : plainNs;
      streamed += streams ? 1 : 0;
    }
    return streamed;
  }
}
