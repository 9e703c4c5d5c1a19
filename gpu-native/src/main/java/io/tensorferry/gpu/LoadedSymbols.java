package io.tensorferry.gpu;

import io.tensorferry.gpu.internal.hsa.Executable;
import io.tensorferry.gpu.internal.hsa.Symbol;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;

/** An executable's symbols, joined with what only the file knows. Both maps are by name. */
record LoadedSymbols(
    Map<String, HsaModule.Kernel> kernels, Map<String, HsaModule.Variable> variables) {

  static LoadedSymbols of(Executable executable, CodeObject object) throws IOException {
    Map<String, Symbol> symbols = new HashMap<>();
    for (Symbol symbol : executable.symbols()) {
      String name = symbol.name();
      if (symbols.put(name, symbol) != null) {
        throw misread(name);
      }
    }
    LoadedSymbols tables = new LoadedSymbols(new LinkedHashMap<>(), new LinkedHashMap<>());
    for (CodeObject.Kernel kernel : object.kernels()) {
      Symbol symbol = find(symbols, kernel.symbol(), Symbol::isKernel);
      tables.kernels.put(kernel.name(), loaded(kernel, symbol));
    }
    for (CodeObject.Variable variable : object.variables()) {
      Symbol symbol = find(symbols, variable.name(), Symbol::isVariable);
      tables.variables.put(variable.name(), loaded(variable, symbol));
    }
    return tables;
  }

  private static Symbol find(Map<String, Symbol> symbols, String name, Predicate<Symbol> kind)
      throws IOException {
    Symbol symbol = symbols.get(name);
    if (symbol == null || !kind.test(symbol)) {
      throw misread(name);
    }
    return symbol;
  }

  private static HsaModule.Kernel loaded(CodeObject.Kernel kernel, Symbol symbol) {
    long kernargBytes = symbol.kernargSegmentBytes();
    return new Kernel(
        kernel.name(),
        kernel.symbol(),
        symbol.kernelObject(),
        kernel.arguments(),
        symbol.groupSegmentBytes(),
        symbol.privateSegmentBytes(),
        // Older compilers leave this out of the descriptor, which is all that ROCr reads.
        kernargBytes == 0 ? kernel.kernargSegmentBytes() : kernargBytes,
        kernel.sgprCount(),
        kernel.vgprCount(),
        kernel.sgprSpillCount(),
        kernel.vgprSpillCount(),
        kernel.wavefrontSize(),
        kernel.maxWorkgroupSize());
  }

  private static HsaModule.Variable loaded(CodeObject.Variable variable, Symbol symbol)
      throws IOException {
    long address = symbol.variableAddress();
    long bytes = symbol.variableBytes();
    if (address == 0 || bytes != variable.byteSize()) {
      throw misread(variable.name());
    }
    return new Variable(variable.name(), address, bytes, variable.fileOffset());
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
