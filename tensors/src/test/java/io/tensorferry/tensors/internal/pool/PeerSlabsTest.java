package io.tensorferry.tensors.internal.pool;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.protocol.internal.Places;
import io.tensorferry.verbs.internal.PeerMemory;
import io.tensorferry.verbs.internal.memory.Memory;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

/** With a peer that makes one file for each block, as Python does. */
class PeerSlabsTest implements PeerMemory {
  private static final long CAP_BYTES = 16 << 20;

  @AutoClose private final Allocator allocator = new Allocator(CAP_BYTES, leak -> {});
  private final PeerSlabs slabs = allocator.peerSlabs();
  private long fileBytes = 20 << 10;
  private int maps;

  @Test
  void aFileThatComesAgainIsNotMappedAgainUntilItHasBeenIdle() {
    for (int round = 0; round < 5; round++) {
      receive(1);
      assertThat(slabs.tryUse(this, given(2), 0, true)).isNull();
      allocator.trimIdle();
    }
    assertThat(maps).isOne();
    assertThat(slabs.bytesReserved()).isEqualTo(fileBytes);

    allocator.trimIdle();
    assertThat(slabs.bytesReserved()).isZero();
    receive(1);
    assertThat(maps).isEqualTo(2);
  }

  @Test
  void filesThatNeverComeAgainMakeRoomForNewOnes() {
    for (long bytes : new long[] {256 << 10, 3 << 20}) {
      fileBytes = bytes;
      for (int id = 0; id < 100; id++) {
        receive(bytes + id);
        assertThat(slabs.bytesReserved()).isBetween(bytes, CAP_BYTES);
      }
    }
  }

  @Override
  public String problem() {
    return null;
  }

  @Override
  public Memory map(int descriptor, long id, boolean writable) {
    maps++;
    return Memory.allocate(fileBytes);
  }

  private void receive(long id) {
    slabs.use(this, given(id), 0, true).endUse();
  }

  private Places given(long id) {
    Places places = new Places();
    places.add(id, 3, 0, fileBytes, Places.Kind.GIVEN, 0);
    return places;
  }
}
