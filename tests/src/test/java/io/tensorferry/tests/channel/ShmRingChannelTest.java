package io.tensorferry.tests.channel;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.TestInstance;

/** The contracts that move bytes, through the rings, as between two users. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class ShmRingChannelTest
    implements MessageContract,
        SendingContract,
        OwnMemoryContract,
        CancelContract,
        ClosingContract {
  @AutoClose private final Rig rig = new Rig("shm", Rig.chunksOver("shm", 1));

  @Override
  public Rig rig() {
    return rig;
  }

  @AfterEach
  void nothingLeaks() {
    rig.finishTest();
  }
}
