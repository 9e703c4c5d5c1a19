package io.tensorferry.tests.channel;

class TcpChannelTest extends ChannelSuite {
  TcpChannelTest() {
    super("tcp");
  }
}
