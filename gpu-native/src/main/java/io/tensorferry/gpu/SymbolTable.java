package io.tensorferry.gpu;

import static io.tensorferry.gpu.Input.require;

import io.tensorferry.gpu.ElfFile.Section;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** A checked symbol table, and the kernel descriptors and variables that ROCr takes from it. */
final class SymbolTable {
  private static final int SYMBOL_BYTES = 24;
  private static final int DESCRIPTOR_BYTES = 64;
  private static final int STB_LOCAL = 0;
  private static final int STT_OBJECT = 1;
  private static final int STT_FUNC = 2;
  private static final int STT_AMDGPU_HSA_KERNEL = 10;

  private final ElfFile elf;
  private final Image image;
  private final ByteBuffer symbols;
  private final Set<String> names = new HashSet<>();
  private final Set<String> descriptors = new HashSet<>();
  private final List<CodeObject.Variable> variables = new ArrayList<>();

  SymbolTable(ElfFile elf, Image image, Section table) throws IOException {
    this.elf = elf;
    this.image = image;
    symbols = elf.entries(table, SYMBOL_BYTES);
    ByteBuffer strings = elf.strings(elf.section(table.link(), table.what()));
    for (int at = 0; at < symbols.limit(); at += SYMBOL_BYTES) {
      int name = symbols.getInt(at);
      require(name >= 0 && name < strings.limit(), "a symbol's name lies outside its table");
      require(type(at) != STT_AMDGPU_HSA_KERNEL, "a kernel's symbol is of code object version 2");
      if (type(at) == STT_OBJECT && (symbols.get(at + 4) & 0xff) >> 4 != STB_LOCAL) {
        addExported(elf.name(strings, name), at);
      }
    }
  }

  private void addExported(String name, int at) throws IOException {
    String what = "the symbol " + Text.quote(name);
    int sectionIndex = symbols.getChar(at + 6);
    if (sectionIndex == 0) {
      throw new IOException(what + " is undefined; link the object that defines it");
    }
    require(!name.isEmpty() && names.add(name), what + " is not unique");
    Section section = elf.section(sectionIndex, what);
    long address = symbols.getLong(at + 8);
    long size = symbols.getLong(at + 16);
    if (size == 0 && address == image.end()) {
      // Compilers make such a file, but ROCr finds no segment for that address.
      throw new IOException(what + " is empty and last, which ROCr cannot load; give it a size");
    }
    long inside = address - section.address();
    require(
        section.isLoaded()
            && section.alignment() >>> 31 == 0
            && image.contains(section.address(), section.size())
            && image.contains(address, size)
            && Input.fits(inside, size, section.size()),
        what + " lies outside its section, or that is not loaded");
    if (name.endsWith(".kd")) {
      require(
          size == DESCRIPTOR_BYTES && section.type() == ElfFile.SHT_PROGBITS,
          what + " is not a kernel descriptor");
      descriptors.add(name);
    } else {
      boolean zeros = section.type() == ElfFile.SHT_NOBITS;
      variables.add(new Contents.Variable(name, size, zeros ? -1 : section.offset() + inside));
    }
  }

  private int type(int at) {
    return symbols.get(at + 4) & 0xf;
  }

  Set<String> descriptors() {
    return descriptors;
  }

  List<CodeObject.Variable> variables() {
    return List.copyOf(variables);
  }

  boolean has(long index) {
    return index < symbols.limit() / SYMBOL_BYTES;
  }

  /** Whether ROCr finds the symbol's address, or does not look for it, when it relocates. */
  boolean resolves(long index) {
    int at = (int) index * SYMBOL_BYTES;
    return (type(at) != STT_OBJECT && type(at) != STT_FUNC)
        || image.contains(symbols.getLong(at + 8), 0);
  }
}
