package io.tensorferry.tests.channel;

class ShmSocketChannelTest extends ChannelSuite {
  ShmSocketChannelTest() {
    super("shm");
  }

  @Override
  Rig newRig() {
    return super.newRig().overSocket();
  }
}
