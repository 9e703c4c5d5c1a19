package io.tensorferry.verbs.internal.shm;

import io.tensorferry.verbs.internal.Fabric;
import io.tensorferry.verbs.internal.FabricContext;
import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.ProviderKind;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.Mman;
import java.security.SecureRandom;

/** Carries queue pairs through shared memory, between processes of one network namespace. */
public final class ShmProvider implements Provider {
  private static final int MAX_NICS = 16;

  private final SecureRandom random = new SecureRandom();
  private final int nics;
  private final int ringBytes;

  /**
   * Loads nothing native.
   *
   * @param nics how many devices each fabric shows, from 1 to 16
   * @param ringBytes the size of each bulk pair's outgoing ring: a power of two, 4 KiB to 64 MiB
   */
  public ShmProvider(int nics, int ringBytes) {
    if (nics < 1 || nics > MAX_NICS) {
      throw new IllegalArgumentException(
          "the number of shm NICs must be from 1 to " + MAX_NICS + ", not " + nics);
    }
    if (!Layout.isRingSize(ringBytes)) {
      throw new IllegalArgumentException(
          "the shm ring size must be a power of two from 4 KiB to 64 MiB, not " + ringBytes);
    }
    this.nics = nics;
    this.ringBytes = ringBytes;
  }

  @Override
  public ProviderKind kind() {
    return ProviderKind.SHM;
  }

  @Override
  public Fabric open(FabricContext context) {
    try {
      if (!Mman.AVAILABLE) {
        throw new VerbsException(
            "shm needs 64-bit Linux and JNA's native library: check that `jna.tmpdir` is writable"
                + " and not mounted noexec, or use tcp");
      }
      Libc.bind();
    } catch (LinkageError e) {
      throw new VerbsException(
          "shm cannot load its native calls (" + e + "): it needs JNA and glibc 2.27 or musl", e);
    }
    return new ShmFabric(context, random, nics, ringBytes);
  }

  @Override
  public void close() {}
}
