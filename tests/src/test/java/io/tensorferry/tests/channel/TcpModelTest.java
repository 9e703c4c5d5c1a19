package io.tensorferry.tests.channel;

class TcpModelTest extends ModelSuite {
  TcpModelTest() {
    super("tcp", 150);
  }
}
