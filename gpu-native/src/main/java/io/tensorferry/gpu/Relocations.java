package io.tensorferry.gpu;

import static io.tensorferry.gpu.Input.require;

import io.tensorferry.gpu.ElfFile.Section;
import java.io.IOException;
import java.nio.ByteBuffer;

/** Checks that relocations make ROCr read only symbols that exist and write only the image. */
final class Relocations {
  private static final int RELOCATION_BYTES = 24;
  private static final int ABS32_LO = 1;
  private static final int ABS32_HI = 2;
  private static final int ABS32 = 6;
  private static final int RELATIVE64 = 13;

  /** In a table for one section, ROCr applies types 1 to 5 as code object version 1 meant them. */
  private static final int LAST_STATIC_TYPE = 5;

  private Relocations() {}

  static void check(ElfFile elf, Image image, Section table, SymbolTable symbols)
      throws IOException {
    boolean dynamic = table.info() == 0;
    boolean applied = dynamic || elf.section(table.info(), table.what()).isLoaded();
    ByteBuffer entries = elf.entries(table, RELOCATION_BYTES);
    for (int at = 0; applied && at < entries.limit(); at += RELOCATION_BYTES) {
      int type = entries.getInt(at + 8);
      long symbol = Integer.toUnsignedLong(entries.getInt(at + 12));
      require(symbols.has(symbol), "a relocation names a symbol that does not exist");
      if (dynamic) {
        int bytes = type == ABS32_LO || type == ABS32_HI || type == ABS32 ? 4 : 8;
        require(
            image.contains(entries.getLong(at), bytes), "a relocation writes outside the segments");
        require(symbols.resolves(symbol), "a relocation's symbol lies outside the segments");
        require(
            type != RELATIVE64 || image.start() == 0,
            "a relocation is relative to address 0, where no segment starts");
      } else if (type >= ABS32_LO && type <= LAST_STATIC_TYPE) {
        throw new IOException(
            "the code object has link-time relocations, which ROCr would apply again in the wrong"
                + " place; link it without --emit-relocs");
      }
    }
  }
}
