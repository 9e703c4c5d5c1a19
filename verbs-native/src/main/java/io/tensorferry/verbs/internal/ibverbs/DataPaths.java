package io.tensorferry.verbs.internal.ibverbs;

import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.NativeLibrary;
import com.sun.jna.SymbolProvider;
import io.tensorferry.verbs.internal.VerbsException;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.MethodHandles;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Binds {@link DataPath} to a driver. Only a direct-mapped method is called without allocation, and
 * it binds to one address for good, so each driver gets a hidden copy of the template class.
 */
final class DataPaths {
  // For the process, because libibverbs never unloads a driver.
  private static final Map<Pointers, DataPath> BOUND = new ConcurrentHashMap<>();

  private DataPaths() {}

  static DataPath of(long context) {
    long ops = context + Abi.Context.OPS;
    return BOUND.computeIfAbsent(
        new Pointers(
            Map.of(
                "post_send", RawMemory.getLong(ops + Abi.ContextOps.POST_SEND),
                "post_recv", RawMemory.getLong(ops + Abi.ContextOps.POST_RECV),
                "poll_cq", RawMemory.getLong(ops + Abi.ContextOps.POLL_CQ),
                "req_notify_cq", RawMemory.getLong(ops + Abi.ContextOps.REQ_NOTIFY_CQ))),
        DataPaths::bind);
  }

  private static DataPath bind(Pointers pointers) {
    try (InputStream template =
        DataPathTemplate.class.getResourceAsStream("DataPathTemplate.class")) {
      if (template == null) {
        throw new IOException("the class loader does not serve class files");
      }
      Class<?> copy =
          MethodHandles.lookup().defineHiddenClass(template.readAllBytes(), true).lookupClass();
      // JNA caches libraries by their options as text, which here spells out the addresses.
      Native.register(
          copy, NativeLibrary.getProcess(Map.of(Library.OPTION_SYMBOL_PROVIDER, pointers)));
      return (DataPath) copy.getDeclaredConstructor().newInstance();
    } catch (IOException | ReflectiveOperationException | LinkageError e) {
      throw new VerbsException(
          "cannot bind the RDMA driver's functions ("
              + e
              + "): load Tensorferry from its jar files",
          e);
    }
  }

  private record Pointers(Map<String, Long> byName) implements SymbolProvider {
    @Override
    public long getSymbolAddress(long handle, String name, SymbolProvider parent) {
      return byName.getOrDefault(name, 0L);
    }
  }
}
