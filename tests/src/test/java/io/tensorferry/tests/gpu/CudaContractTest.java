package io.tensorferry.tests.gpu;

import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.extension.ExtendWith;

@Tag("cuda")
@ExtendWith(CudaDriver.class)
class CudaContractTest extends DeviceContract {
  @Override
  protected String deviceName() {
    return "cuda:0";
  }

  @Override
  protected HeldWork hold() {
    return new CudaUser(0).hold();
  }
}
