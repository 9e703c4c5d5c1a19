package io.tensorferry.tests.channel;

import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.TestInstance;

/** What a channel does on every provider, as seen through the public API. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class ChannelSuite
    implements MessageContract,
        SendingContract,
        OwnMemoryContract,
        CancelContract,
        BadInputContract,
        BudgetContract,
        AcceptingContract,
        ClosingContract,
        HandlerContract {
  private final String provider;
  private Rig rig;

  ChannelSuite(String provider) {
    this.provider = provider;
  }

  @Override
  public Rig rig() {
    if (rig == null) {
      rig = newRig();
    }
    return rig;
  }

  Rig newRig() {
    return new Rig(provider, Rig.nics(provider, 1));
  }

  @BeforeEach
  void startOrSkip() {
    rig();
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
