package io.tensorferry.tests.channel;

class ShmTwoProcessTest extends TwoProcessSuite {
  ShmTwoProcessTest() {
    super("shm");
  }
}
