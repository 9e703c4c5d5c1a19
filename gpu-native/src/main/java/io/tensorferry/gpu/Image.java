package io.tensorferry.gpu;

import static io.tensorferry.gpu.Input.require;

import io.tensorferry.gpu.ElfFile.Section;
import io.tensorferry.gpu.ElfFile.Segment;
import java.io.IOException;
import java.util.TreeMap;

/** The addresses of a loaded code object: ROCr makes one block of all its segments. */
record Image(long start, long end) {
  /** ROCr reports a variable's size in 32 bits, and fills a host copy of the whole image. */
  private static final long MAX_BYTES = 1L << 32;

  /** Checks that the segments ascend, and that each loaded section is where one puts it. */
  static Image of(ElfFile elf) throws IOException {
    TreeMap<Long, Segment> byAddress = new TreeMap<>();
    long end = 0;
    for (Segment segment : elf.loadSegments()) {
      if (!Input.fits(segment.address(), segment.memoryBytes(), MAX_BYTES)) {
        throw new IOException("the code object is damaged, or above the limit of 4 GiB of memory");
      }
      // ROCr sizes the block by the last segment, and copies them all into it.
      require(segment.address() >= end, "segments overlap or are out of order");
      require(segment.fileBytes() <= segment.memoryBytes(), "a segment is larger than its memory");
      end = segment.address() + segment.memoryBytes();
      byAddress.put(segment.address(), segment);
    }
    require(end > 0, "there is no segment to load");
    for (Section section : elf.sections()) {
      if (section.isLoaded() && section.size() != 0) {
        var below = byAddress.floorEntry(section.address());
        require(
            below != null && holds(below.getValue(), section),
            section.what() + " lies in no segment");
      }
    }
    return new Image(byAddress.firstKey(), end);
  }

  private static boolean holds(Segment segment, Section section) {
    long inside = section.address() - segment.address();
    return section.type() == ElfFile.SHT_NOBITS
        ? Input.fits(inside, section.size(), segment.memoryBytes())
        : Input.fits(inside, section.size(), segment.fileBytes())
            && section.offset() == segment.offset() + inside;
  }

  /** An empty range must start inside too, as ROCr asserts. */
  boolean contains(long address, long bytes) {
    return address >= start && address < end && Input.fits(address, bytes, end);
  }
}
