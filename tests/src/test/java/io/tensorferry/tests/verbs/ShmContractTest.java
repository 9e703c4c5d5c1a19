package io.tensorferry.tests.verbs;

import static org.junit.jupiter.api.Assumptions.assumeTrue;

import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.memory.Mman;
import io.tensorferry.verbs.internal.shm.ShmProvider;

class ShmContractTest extends ProviderContract {
  @Override
  protected Provider provider(int nics, boolean dialler) {
    assumeTrue(Mman.AVAILABLE, "shm needs 64-bit Linux and JNA");
    // Unequal, because the two ends of a channel have their own settings.
    return new ShmProvider(nics, dialler ? 1 << 20 : 64 << 10, true);
  }
}
