package io.tensorferry.gpu.internal.hsa;

import io.tensorferry.gpu.internal.hsa.Calls.Query;

/** What ROCr says of a kernel or a variable, while its executable is loaded. */
public record Symbol(long handle) {
  public String name() {
    return Query.SYMBOL.text(
        handle, Abi.HSA_EXECUTABLE_SYMBOL_INFO_NAME, Abi.HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH);
  }

  public boolean isKernel() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == Abi.HSA_SYMBOL_KIND_KERNEL;
  }

  public boolean isVariable() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_TYPE) == Abi.HSA_SYMBOL_KIND_VARIABLE;
  }

  public long kernelObject() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
  }

  public long kernargSegmentBytes() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE);
  }

  public long groupSegmentBytes() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE);
  }

  public long privateSegmentBytes() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE);
  }

  public long variableAddress() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS);
  }

  public long variableBytes() {
    return get(Abi.HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE);
  }

  private long get(int attribute) {
    return Query.SYMBOL.number(handle, attribute);
  }
}
