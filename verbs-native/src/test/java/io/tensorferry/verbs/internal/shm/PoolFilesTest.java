package io.tensorferry.verbs.internal.shm;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.verbs.internal.PeerMemory;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Memory;
import io.tensorferry.verbs.internal.memory.RawMemory;
import io.tensorferry.verbs.internal.memory.SharedFile;
import java.io.IOException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Slabs as a peer finds them, through a joined fabric. */
class PoolFilesTest extends ShmFixture {
  private static final int BYTES = 64 << 10;
  private static final long ID = 0xff;

  private final ShmProvider provider = new ShmProvider(1, RING, true);
  private SteppedEnd owner;
  private PeerMemory peer;

  @BeforeEach
  void join() {
    owner = new SteppedEnd(provider, true);
    SteppedEnd other = new SteppedEnd(provider, true);
    afterTest(owner);
    afterTest(other);
    SteppedEnd.join(owner, other);
    owner.poll();
    peer = other.fabric.peerMemory();
    assertThat(peer.problem()).isNull();
  }

  @Test
  void aPeerMapsTheSamePagesAndKeepsThemOnceTheirOwnerLetsGo() {
    Memory own = slab();
    Memory mapped = map(own.sharedFile(), true);
    RawMemory.putLong(mapped.address() + BYTES - 8, 7);
    assertThat(RawMemory.getLong(own.address() + BYTES - 8)).isEqualTo(7);

    own.release();
    // A stale view still has memory under it, but no longer the peer's.
    RawMemory.putLong(own.address() + BYTES - 8, 8);
    assertThat(RawMemory.getLong(mapped.address() + BYTES - 8)).isEqualTo(7);
    Memory passedOn = map(mapped.sharedFile(), false);
    assertThat(passedOn.isWritable()).isFalse();
    assertThat(RawMemory.getLong(passedOn.address() + BYTES - 8)).isEqualTo(7);
  }

  @Test
  void noSlabReachesAChildProcess() {
    int getFlags = 1;
    SharedFile own = slab().sharedFile();
    assertThat(Libc.fcntl(own.descriptor(), getFlags, 0)).isOne();
    assertThat(Libc.fcntl(map(own, false).sharedFile().descriptor(), getFlags, 0)).isOne();
  }

  @Test
  void onlyTheFileThatWasNamedIsMapped() throws IOException {
    SharedFile file = slab().sharedFile();
    expectRefusal(file.descriptor(), file.id() + 1, "another file");
    expectRefusal(Integer.MAX_VALUE, file.id(), "/proc");
    for (String descriptor : newDescriptors()) {
      expectRefusal(Integer.parseInt(descriptor.split(" ")[0]), ID, "another file");
    }
  }

  @Test
  void aFileThatCouldShrinkOrIsEmptyIsRefused() {
    int unsealed = newFile();
    assertThat(Libc.ftruncate(unsealed, BYTES)).isZero();
    expectRefusal(unsealed, ID, "not a memfd sealed");
    int empty = newFile();
    Segment.fixSize(empty, 0);
    expectRefusal(empty, ID, "has 0 bytes");
  }

  @Test
  void anEndThatClosesHasStoppedLending() {
    assertThat(peer.isStillLending()).isTrue();
    owner.close();
    assertThat(peer.isStillLending()).isFalse();
  }

  private Memory slab() {
    Memory slab = provider.allocate(BYTES);
    afterTest(slab::release);
    return slab;
  }

  private Memory map(SharedFile file, boolean writable) {
    Memory mapped = peer.map(file.descriptor(), file.id(), writable);
    afterTest(mapped::release);
    return mapped;
  }

  private int newFile() {
    int fd = Segment.newFile("tensorferry-pool-%016x".formatted(ID));
    afterTest(() -> Libc.discard(fd));
    return fd;
  }

  private void expectRefusal(int descriptor, long id, String cause) {
    assertThatThrownBy(() -> peer.map(descriptor, id, true))
        .isInstanceOf(VerbsException.class)
        .hasMessageContaining(cause);
  }
}
