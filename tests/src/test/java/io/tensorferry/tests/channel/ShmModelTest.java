package io.tensorferry.tests.channel;

class ShmModelTest extends ModelSuite {
  ShmModelTest() {
    super("shm", 150);
  }
}
