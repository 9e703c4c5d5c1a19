package io.tensorferry.gpu.internal.hsa;

import io.tensorferry.gpu.CodeObject;
import io.tensorferry.gpu.HsaModule;
import io.tensorferry.gpu.internal.hsa.Calls.Query;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** An executable's symbols, joined with what only the file knows. Both maps are by name. */
public record SymbolTables(
    Map<String, HsaModule.Kernel> kernels, Map<String, HsaModule.Variable> variables) {

  public static SymbolTables of(Executable executable, CodeObject object) throws IOException {
    Map<String, Long> symbols = new HashMap<>();
    for (long symbol : executable.symbols()) {
      String name =
          Query.SYMBOL.text(
              symbol,
              Abi.HSA_EXECUTABLE_SYMBOL_INFO_NAME,
              Abi.HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH);
      if (symbols.put(name, symbol) != null) {
        throw misread(name);
      }
    }
    SymbolTables tables = new SymbolTables(new LinkedHashMap<>(), new LinkedHashMap<>());
    for (CodeObject.Kernel kernel : object.kernels()) {
      long symbol = find(symbols, kernel.symbol(), Abi.HSA_SYMBOL_KIND_KERNEL);
      tables.kernels.put(kernel.name(), loaded(kernel, symbol));
    }
    for (CodeObject.Variable variable : object.variables()) {
      long symbol = find(symbols, variable.name(), Abi.HSA_SYMBOL_KIND_VARIABLE);
      tables.variables.put(variable.name(), loaded(variable, symbol));
    }
    return tables;
  }

  private static long find(Map<String, Long> symbols, String name, int kind) throws IOException {
    Long symbol = symbols.get(name);
    if (symbol == null || get(symbol, Abi.HSA_EXECUTABLE_SYMBOL_INFO_TYPE) != kind) {
      throw misread(name);
    }
    return symbol;
  }

  private static HsaModule.Kernel loaded(CodeObject.Kernel kernel, long symbol) {
    long kernargBytes = get(symbol, Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE);
    return new Kernel(
        kernel.name(),
        kernel.symbol(),
        get(symbol, Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT),
        kernel.arguments(),
        get(symbol, Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE),
        get(symbol, Abi.HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE),
        // Older compilers leave this out of the descriptor, which is all that ROCr reads.
        kernargBytes == 0 ? kernel.kernargSegmentBytes() : kernargBytes,
        kernel.sgprCount(),
        kernel.vgprCount(),
        kernel.sgprSpillCount(),
        kernel.vgprSpillCount(),
        kernel.wavefrontSize(),
        kernel.maxWorkgroupSize());
  }

  private static HsaModule.Variable loaded(CodeObject.Variable variable, long symbol)
      throws IOException {
    long address = get(symbol, Abi.HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS);
    long bytes = get(symbol, Abi.HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE);
    if (address == 0 || bytes != variable.byteSize()) {
      throw misread(variable.name());
    }
    return new Variable(variable.name(), address, bytes, variable.fileOffset());
  }

  private static long get(long symbol, int attribute) {
    return Query.SYMBOL.number(symbol, attribute);
  }

  // ROCr drops whatever comes before a colon, which HSAIL used for the module's name.
  private static IOException misread(String name) {
    return new IOException(
        "ROCr does not list the symbol "
            + Text.quote(name)
            + " as the file has it: build it again, with names in UTF-8 and without colons");
  }

  private record Kernel(
      String name,
      String symbol,
      long kernelObject,
      List<CodeObject.Argument> arguments,
      long groupSegmentBytes,
      long privateSegmentBytes,
      long kernargSegmentBytes,
      int sgprCount,
      int vgprCount,
      int sgprSpillCount,
      int vgprSpillCount,
      int wavefrontSize,
      int maxWorkgroupSize)
      implements HsaModule.Kernel {}

  private record Variable(String name, long address, long byteSize, long fileOffset)
      implements HsaModule.Variable {}
}
