package io.tensorferry.tests.channel;

import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.TestInstance;

/**
 * The contracts that move bytes, with no limit on locked memory, so that every tensor is registered
 * and none is staged. {@link IbverbsChannelTest} has the whole suite under a user's limit.
 */
@Tag("rdma")
@Tag("root")
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
class IbverbsUnlimitedTest implements MessageContract, OwnMemoryContract {
  private Rig rig;

  @Override
  public Rig rig() {
    return rig;
  }

  @BeforeEach
  void startOrSkip() {
    if (rig == null) {
      rig = new Rig("ibverbs", Rig.nics("ibverbs", 1));
    }
  }

  @AfterEach
  void nothingLeaks() {
    if (rig != null) {
      rig.finishTest();
    }
  }

  @AfterAll
  void terminate() {
    if (rig != null) {
      rig.close();
    }
  }
}
