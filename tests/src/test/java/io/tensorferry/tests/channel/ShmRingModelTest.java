package io.tensorferry.tests.channel;

class ShmRingModelTest extends ModelSuite {
  ShmRingModelTest() {
    super("shm", 150);
  }

  @Override
  String config() {
    return Rig.chunksOver("shm", 2);
  }
}
