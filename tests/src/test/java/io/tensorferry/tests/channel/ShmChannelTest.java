package io.tensorferry.tests.channel;

class ShmChannelTest extends ChannelSuite {
  ShmChannelTest() {
    super("shm");
  }
}
