package io.tensorferry.tests.verbs;

import io.tensorferry.verbs.internal.Provider;
import org.junit.jupiter.api.Tag;

@Tag("rdma")
class IbverbsContractTest extends ProviderContract {
  @Override
  protected Provider provider(int nics, boolean dialler) {
    return Rdma.provider(Rdma.assumeDevices(nics));
  }
}
