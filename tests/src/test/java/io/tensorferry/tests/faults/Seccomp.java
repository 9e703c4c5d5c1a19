package io.tensorferry.tests.faults;

import com.sun.jna.Function;
import com.sun.jna.Memory;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Platform;

/** Makes a system call fail with EPERM in this process for good, as a container's filter does. */
enum Seccomp {
  MEMFD_CREATE(319, 279),
  PROCESS_VM_READV(310, 270);

  private static final int PR_SET_NO_NEW_PRIVS = 38;
  private static final long SYS_SECCOMP = Platform.isIntel() ? 317 : 277;
  private static final long SET_MODE_FILTER = 1;
  private static final long ON_ALL_THREADS = 1;
  private static final int LOAD_WORD = 0x20;
  private static final int JUMP_IF_EQUAL = 0x15;
  private static final int RETURN = 0x06;
  private static final int ALLOW = 0x7fff0000;
  private static final int FAIL_WITH_EPERM = 0x50001;

  private final int number;

  Seccomp(int onX86, int onArm) {
    number = Platform.isIntel() ? onX86 : onArm;
  }

  /** Returns the errno that the call now gives. */
  int deny() {
    long[] filter = {
      instruction(LOAD_WORD, 0, 0),
      instruction(JUMP_IF_EQUAL, 1, number),
      instruction(RETURN, 0, FAIL_WITH_EPERM),
      instruction(RETURN, 0, ALLOW)
    };
    NativeLibrary libc = NativeLibrary.getProcess();
    Function syscall = libc.getFunction("syscall");
    try (Memory instructions = new Memory(8L * filter.length)) {
      instructions.write(0, filter, 0, filter.length);
      long[] program = {filter.length, Memory.nativeValue(instructions)};
      libc.getFunction("prctl").invokeInt(new Object[] {PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L});
      syscall.invokeLong(new Object[] {SYS_SECCOMP, SET_MODE_FILTER, ON_ALL_THREADS, program});
    }
    long result = syscall.invokeLong(new Object[] {(long) number, 0L, 0L, 0L, 0L, 0L, 0L});
    return result < 0 ? Native.getLastError() : 0;
  }

  /** A {@code struct sock_filter}. */
  private static long instruction(int code, int skipIfFalse, int operand) {
    return code | (long) skipIfFalse << 24 | (long) operand << 32;
  }
}
