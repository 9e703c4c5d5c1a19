package io.tensorferry.gpu.internal.hsa;

import com.sun.jna.Pointer;
import io.tensorferry.verbs.internal.gpu.GpuException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.function.ToIntFunction;

/** ROCr's calling conventions: statuses, attribute queries and iteration. */
final class Calls {
  /** Room for any attribute of a fixed size, of which an agent's names are the longest. */
  private static final int FIXED_BYTES = 64;

  private Calls() {}

  /** Attributes of one kind of object. An answer narrower than its getter is zero-extended. */
  record Query(String call, Getter getter) {
    static final Query AGENT = new Query("hsa_agent_get_info", Libhsa::hsa_agent_get_info);
    static final Query ISA = new Query("hsa_isa_get_info_alt", Libhsa::hsa_isa_get_info_alt);
    static final Query POOL =
        new Query("hsa_amd_memory_pool_get_info", Libhsa::hsa_amd_memory_pool_get_info);
    static final Query SYMBOL =
        new Query("hsa_executable_symbol_get_info", Libhsa::hsa_executable_symbol_get_info);

    long number(long handle, int attribute) {
      byte[] value = bytes(handle, attribute, FIXED_BYTES);
      return ByteBuffer.wrap(value).order(ByteOrder.LITTLE_ENDIAN).getLong();
    }

    String text(long handle, int attribute) {
      return upToNul(bytes(handle, attribute, FIXED_BYTES));
    }

    /** Only some lengths count a terminating NUL, and symbols' names have none. */
    String text(long handle, int attribute, int lengthAttribute) {
      int length = Math.toIntExact(number(handle, lengthAttribute));
      return upToNul(bytes(handle, attribute, length + 1));
    }

    private byte[] bytes(long handle, int attribute, int length) {
      byte[] value = new byte[length];
      check(call, getter.get(handle, attribute, value));
      return value;
    }
  }

  interface Getter {
    int get(long handle, int attribute, byte[] value);
  }

  /** Only collects in the callback, so that no exception can arise beneath native frames. */
  static List<Long> list(String call, ToIntFunction<Libhsa.Visitor> iteration) {
    List<Long> handles = new ArrayList<>();
    check(
        call,
        iteration.applyAsInt(
            (handle, data) -> {
              handles.add(handle);
              return Abi.HSA_STATUS_SUCCESS;
            }));
    return handles;
  }

  /** The handle or address that a call writes to its last argument. */
  static long create(String call, ToIntFunction<long[]> creation) {
    long[] created = new long[1];
    check(call, creation.applyAsInt(created));
    return created[0];
  }

  static void check(String call, int status) {
    if (status != Abi.HSA_STATUS_SUCCESS) {
      throw failure(call, status, remedy(status));
    }
  }

  static GpuException failure(String call, int status, String remedy) {
    return new GpuException(
        "%s failed with status 0x%x (%s): %s".formatted(call, status, describe(status), remedy));
  }

  private static String remedy(int status) {
    return switch (status) {
      case Abi.HSA_STATUS_ERROR_OUT_OF_RESOURCES, Abi.HSA_STATUS_ERROR_INVALID_ALLOCATION ->
          "out of memory; close tensors and modules that are no longer needed, or use smaller ones";
      case Abi.HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS, Abi.HSA_STATUS_ERROR_INVALID_ISA_NAME ->
          "build the code object for this GPU's target";
      case Abi.HSA_STATUS_ERROR_INVALID_CODE_OBJECT ->
          "build the code object again, in a version that this ROCm knows";
      case Abi.HSA_STATUS_ERROR_VARIABLE_UNDEFINED ->
          "link the code object with everything that it refers to";
      default -> "check the GPU with `rocminfo` and `dmesg`";
    };
  }

  private static String describe(int status) {
    long[] text = new long[1];
    return Libhsa.hsa_status_string(status, text) == Abi.HSA_STATUS_SUCCESS && text[0] != 0
        ? new Pointer(text[0]).getString(0).strip()
        : "the runtime has no text for it";
  }

  private static String upToNul(byte[] bytes) {
    int length = 0;
    while (length < bytes.length && bytes[length] != 0) {
      length++;
    }
    return new String(bytes, 0, length, StandardCharsets.UTF_8);
  }
}
