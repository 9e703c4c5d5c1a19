package io.tensorferry.tests.channel;

import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

@EnabledOnOs(OS.LINUX)
class ShmSocketHandOverTest extends ShmHandOverTest {
  @Override
  Rig newRig() {
    return super.newRig().overSocket();
  }
}
