package io.tensorferry.tests.channel;

class TcpTwoProcessTest extends TwoProcessSuite {
  TcpTwoProcessTest() {
    super("tcp");
  }
}
