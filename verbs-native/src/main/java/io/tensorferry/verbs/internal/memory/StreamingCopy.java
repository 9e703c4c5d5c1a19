package io.tensorferry.verbs.internal.memory;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Platform;
import com.sun.jna.SymbolProvider;
import java.util.HexFormat;
import java.util.Map;

/**
 * A copy with non-temporal stores, which write a cache line without first reading it from memory.
 *
 * <p>Java 17 cannot issue those, and glibc does so only for copies too long for an event loop. So
 * on x86-64 this maps one loop of baseline SSE2, read-only. Elsewhere, or where the system refuses
 * executable pages, it is a plain copy.
 *
 * <p>The JVM cannot turn a fault in that loop into an exception, so neither range may lie in a file
 * that can shrink or whose disk can fill.
 */
public final class StreamingCopy {
  private static final int LINE_BYTES = 64;

  /** Below this, the native call costs more than the stores save. */
  private static final int MIN_BYTES = 4096;

  private static final int PROT_EXEC = 4;

  /** {@code copyLines(rdi to, rsi from, rdx bytes)}, by the System V calling convention. */
  private static final String[] INSTRUCTIONS = {
    "f30f1efa", // endbr64
    "f30f6f06", // line: movdqu xmm0, [rsi]
    "f30f6f4e10", // movdqu xmm1, [rsi+16]
    "f30f6f5620", // movdqu xmm2, [rsi+32]
    "f30f6f5e30", // movdqu xmm3, [rsi+48]
    "660fe707", // movntdq [rdi], xmm0
    "660fe74f10", // movntdq [rdi+16], xmm1
    "660fe75720", // movntdq [rdi+32], xmm2
    "660fe75f30", // movntdq [rdi+48], xmm3
    "4883c640", // add rsi, 64
    "4883c740", // add rdi, 64
    "4883ea40", // sub rdx, 64
    "7fcc", // jg line
    "0faef8", // sfence
    "c3", // ret
  };

  public static final boolean AVAILABLE = Mman.AVAILABLE && Platform.isIntel() && bind();

  private StreamingCopy() {}

  /** Copies between two native ranges that do not overlap. Any thread. */
  public static void copy(long from, long to, int bytes) {
    if (!AVAILABLE || bytes < MIN_BYTES) {
      RawMemory.copy(from, to, bytes);
      return;
    }
    int head = (int) -to & (LINE_BYTES - 1);
    int end = head + ((bytes - head) & -LINE_BYTES);
    RawMemory.copy(from, to, head);
    Calls.copyLines(to + head, from + head, end - head);
    RawMemory.copy(from + end, to + end, bytes - end);
  }

  private static boolean bind() {
    byte[] code = HexFormat.of().parseHex(String.join("", INSTRUCTIONS));
    long page =
        Mman.mmap(
            0,
            code.length,
            Mman.PROT_READ | Mman.PROT_WRITE,
            Mman.MAP_PRIVATE | Mman.MAP_ANONYMOUS,
            -1,
            0);
    if (page == Mman.MAP_FAILED) {
      return false;
    }
    RawMemory.copy(code, 0, page, code.length);
    if (Mman.mprotect(page, code.length, Mman.PROT_READ | PROT_EXEC) != 0) {
      Mman.munmap(page, code.length);
      return false;
    }
    Native.register(
        Calls.class,
        NativeLibrary.getProcess(Map.of(Library.OPTION_SYMBOL_PROVIDER, new Entry(page))));
    return true;
  }

  // JNA caches libraries by their options as text, which for a record spells out the address.
  private record Entry(long address) implements SymbolProvider {
    @Override
    public long getSymbolAddress(long handle, String name, SymbolProvider parent) {
      return address;
    }
  }

  private static final class Calls {
    /** {@code to} is on a cache line, and {@code bytes} is a positive count of whole lines. */
    static native void copyLines(long to, long from, long bytes);
  }
}
