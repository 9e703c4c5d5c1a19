package io.tensorferry.tests.hsa;

import io.tensorferry.tests.gpu.DeviceContract;
import io.tensorferry.tests.gpu.HeldWork;

class ContractChecks extends DeviceContract {
  @Override
  protected String deviceName() {
    return "hsa:0";
  }

  @Override
  protected HeldWork hold() {
    return new UserSignal();
  }

  @Override
  protected boolean keepsFreedMemoryMapped() {
    return true;
  }
}
