package io.tensorferry.gpu;

import static io.tensorferry.gpu.Input.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** The header, sections and segments of a 64-bit little-endian ELF file. All lie inside it. */
final class ElfFile {
  static final String MAGIC = "\177ELF";
  static final int SHT_NULL = 0;
  static final int SHT_PROGBITS = 1;
  static final int SHT_SYMTAB = 2;
  static final int SHT_STRTAB = 3;
  static final int SHT_RELA = 4;
  static final int SHT_NOTE = 7;
  static final int SHT_NOBITS = 8;
  static final int SHT_DYNSYM = 11;
  static final int MAX_NAME_BYTES = 64 << 10;

  private static final int HEADER_BYTES = 64;
  private static final int SECTION_BYTES = 64;
  private static final int SEGMENT_BYTES = 56;
  private static final int SHN_LORESERVE = 0xff00;
  private static final int SHF_ALLOC = 0x2;
  private static final int SHF_COMPRESSED = 0x800;
  private static final int PT_LOAD = 1;

  /** Tables and names may be read this many times over, which keeps time linear. */
  private static final int PASSES = 4;

  private final Input input;
  private final ByteBuffer header;
  private final List<Section> sections = new ArrayList<>();
  private long allowanceBytes;

  record Section(
      String name,
      int type,
      long flags,
      long address,
      long offset,
      long size,
      int link,
      int info,
      long alignment,
      long entryBytes) {
    boolean isLoaded() {
      return (flags & SHF_ALLOC) != 0;
    }

    long fileBytes() {
      return type == SHT_NOBITS ? 0 : size;
    }

    String what() {
      return "the section " + Text.quote(name);
    }
  }

  record Segment(long offset, long address, long fileBytes, long memoryBytes) {}

  ElfFile(Input input) throws IOException {
    this.input = input;
    allowanceBytes = PASSES * input.size();
    header = input.read(0, HEADER_BYTES, "the ELF header");
    if (header.get(4) != 2 || header.get(5) != 1) {
      throw new IOException("only 64-bit little-endian ELF files can hold AMD code objects");
    }
    require(header.get(6) == 1 && header.getInt(20) == 1, "the ELF version is not 1");
    int count = header.getChar(60);
    if (count == 0 || count >= SHN_LORESERVE) {
      throw new IOException("the ELF file has no section table, or more than 65,279 sections");
    }
    require(header.getChar(58) == SECTION_BYTES, "section headers have the wrong size");
    ByteBuffer table =
        input.read(sectionTableOffset(), (long) count * SECTION_BYTES, "the section table");
    int namesIndex = header.getChar(62);
    require(namesIndex != 0 && namesIndex < count, "there is no table of section names");
    ByteBuffer names = strings(section(table, namesIndex, ".shstrtab"));
    for (int i = 0; i < count; i++) {
      sections.add(section(table, i, name(names, table.getInt(i * SECTION_BYTES))));
    }
  }

  static int machine(Input input) throws IOException {
    return input.read(0, HEADER_BYTES, "the ELF header").getChar(18);
  }

  private Section section(ByteBuffer table, int index, String name) throws IOException {
    table.position(index * SECTION_BYTES + Integer.BYTES);
    Section section =
        new Section(
            name,
            table.getInt(),
            table.getLong(),
            table.getLong(),
            table.getLong(),
            table.getLong(),
            table.getInt(),
            table.getInt(),
            table.getLong(),
            table.getLong());
    input.slice(section.offset, section.fileBytes(), section.what());
    return section;
  }

  int osAbi() {
    return header.get(7) & 0xff;
  }

  int abiVersion() {
    return header.get(8) & 0xff;
  }

  int type() {
    return header.getChar(16);
  }

  int flags() {
    return header.getInt(48);
  }

  long sectionTableOffset() {
    return header.getLong(40);
  }

  long sectionTableEnd() {
    return sectionTableOffset() + (long) sections.size() * SECTION_BYTES;
  }

  /** Meaningful once {@link #loadSegments} has passed. */
  long segmentTableEnd() {
    return header.getLong(32) + (long) header.getChar(56) * SEGMENT_BYTES;
  }

  List<Section> sections() {
    return sections;
  }

  /** The section that another's field or a symbol names. */
  Section section(int index, String whose) throws IOException {
    if (index <= 0 || index >= sections.size()) {
      throw Input.damaged(whose + " names section " + index + ", which does not exist");
    }
    return sections.get(index);
  }

  List<Segment> loadSegments() throws IOException {
    int count = header.getChar(56);
    require(
        header.getChar(54) == SEGMENT_BYTES && count < SHN_LORESERVE,
        "program headers have the wrong size or number");
    ByteBuffer table =
        input.read(header.getLong(32), (long) count * SEGMENT_BYTES, "the segment table");
    List<Segment> segments = new ArrayList<>();
    for (int at = 0; at < table.limit(); at += SEGMENT_BYTES) {
      if (table.getInt(at) == PT_LOAD) {
        Segment segment =
            new Segment(
                table.getLong(at + 8),
                table.getLong(at + 16),
                table.getLong(at + 32),
                table.getLong(at + 40));
        input.slice(segment.offset, segment.fileBytes, "a segment");
        segments.add(segment);
      }
    }
    return segments;
  }

  ByteBuffer bytes(Section section) throws IOException {
    require((section.flags & SHF_COMPRESSED) == 0, section.what() + " is compressed");
    spend(section.size);
    return input.read(section.offset, section.size, section.what());
  }

  ByteBuffer entries(Section section, int entryBytes) throws IOException {
    require(
        section.entryBytes == entryBytes && section.size % entryBytes == 0,
        section.what() + " has entries of the wrong size");
    return bytes(section);
  }

  /** A string table. It ends in a NUL, so any offset inside it names a string. */
  ByteBuffer strings(Section section) throws IOException {
    require(section.type == SHT_STRTAB, section.what() + " is used as a string table");
    ByteBuffer strings = bytes(section);
    require(
        strings.hasRemaining() && strings.get(strings.limit() - 1) == 0,
        section.what() + " does not end in a NUL");
    return strings;
  }

  String name(ByteBuffer strings, int offset) throws IOException {
    require(offset >= 0 && offset < strings.limit(), "a name lies outside its string table");
    int length = 0;
    while (strings.get(offset + length) != 0) {
      if (++length > MAX_NAME_BYTES) {
        throw nameTooLong();
      }
    }
    spend(length);
    byte[] name = new byte[length];
    strings.get(offset, name);
    return new String(name, UTF_8);
  }

  static IOException nameTooLong() {
    return new IOException("the file has a name above the limit of 64 KiB");
  }

  private void spend(long bytes) throws IOException {
    allowanceBytes -= bytes;
    require(allowanceBytes >= 0, "tables or names overlap");
  }
}
