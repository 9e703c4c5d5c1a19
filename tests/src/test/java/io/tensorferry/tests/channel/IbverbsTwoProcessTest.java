package io.tensorferry.tests.channel;

import org.junit.jupiter.api.Tag;

@Tag("rdma")
class IbverbsTwoProcessTest extends TwoProcessSuite {
  IbverbsTwoProcessTest() {
    super("ibverbs");
  }
}
