package io.tensorferry.tests.hsa;

import static io.tensorferry.tests.hsa.Modules.GFX900;

import io.tensorferry.gpu.HsaModule;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tests.codeobject.Llvm;
import io.tensorferry.verbs.internal.gpu.GpuException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.function.LongConsumer;

/** Damages the tables of real code objects, from a seed, and hands the results to the loader. */
public final class Mutants {
  private static final int SHT_PROGBITS = 1;
  private static final int SHT_NOTE = 7;
  private static final int SHT_NOBITS = 8;

  /** Enough for a note's header, its name and the start of its metadata. */
  private static final int NOTE_START_BYTES = 32;

  private final List<byte[]> originals = new ArrayList<>();

  enum Fate {
    REFUSED_BY_US,
    REFUSED_BY_ROCR,
    LOADED
  }

  private record Range(int offset, int bytes) {}

  Mutants(Path folder) throws IOException {
    for (int version = 3; version <= 5; version++) {
      originals.add(Modules.build(folder, Llvm.SAMPLE, GFX900, version));
    }
    // With a relative relocation, and one to a function.
    String pointers =
        """
        __attribute__((visibility("protected"))) global int *global where;
        static global int hidden[2] = {1, 2};
        __attribute__((visibility("protected"))) global int *global inner = hidden + 1;
        __attribute__((visibility("default"), noinline, weak)) int callee(int x) { return x + 1; }
        kernel void caller(global int *out) { *out = callee(*inner); }
        """;
    originals.add(Modules.build(folder, pointers, GFX900, 4));
  }

  /** Usage: FIRST_SEED COUNT, over the stand-in. After a crash, the last line is its seed. */
  public static void main(String[] args) throws IOException {
    Mutants mutants = new Mutants(Files.createDirectories(Path.of("target", "mutants")));
    System.out.println(
        mutants.tryAll(Long.parseLong(args[0]), Long.parseLong(args[1]), System.out::println));
  }

  Map<Fate, Integer> tryAll(long firstSeed, long count, LongConsumer beforeEach) {
    Map<Fate, Integer> fates = new EnumMap<>(Fate.class);
    for (long seed = firstSeed; seed < firstSeed + count; seed++) {
      beforeEach.accept(seed);
      fates.merge(fateOf(mutant(new SplittableRandom(seed))), 1, Integer::sum);
    }
    return fates;
  }

  private static Fate fateOf(byte[] mutant) {
    HsaModule loaded;
    try {
      loaded = HsaModule.load(GFX900, mutant);
    } catch (IOException e) {
      return Fate.REFUSED_BY_US;
    } catch (GpuException e) {
      return Fate.REFUSED_BY_ROCR;
    }
    try (HsaModule module = loaded) {
      // Wrapping throws unless the range is the GPU's memory.
      module.kernels().forEach(kernel -> wrap(kernel.kernelObject(), 64).close());
      module.variables().forEach(each -> wrap(each.address(), each.byteSize()).close());
    }
    return Fate.LOADED;
  }

  private static Tensor wrap(long address, long bytes) {
    return GFX900.unsafeWrapAddress(address, DType.U8, bytes);
  }

  private byte[] mutant(SplittableRandom random) {
    byte[] original = originals.get(random.nextInt(originals.size()));
    ByteBuffer pristine = ByteBuffer.wrap(original).order(ByteOrder.LITTLE_ENDIAN);
    List<Range> tables = tablesOf(pristine);
    byte[] mutant = original.clone();
    for (int changes = 1 + random.nextInt(3); changes > 0; changes--) {
      int width = 1 << random.nextInt(4);
      int at = fieldIn(tables, width, random);
      long old = pristine.getLong(Math.min(at, original.length - Long.BYTES));
      long value =
          switch (random.nextInt(7)) {
            case 0 -> 0;
            case 1 -> random.nextInt(20);
            case 2 -> -1L << random.nextInt(8 * width);
            case 3 -> old ^ 1L << random.nextInt(8 * width);
            case 4 -> old + (random.nextLong(-8, 9) << random.nextInt(13));
            case 5 -> pristine.getLong(fieldIn(tables, Long.BYTES, random));
            default -> random.nextLong();
          };
      for (int i = 0; i < width; i++) {
        mutant[at + i] = (byte) (value >> 8 * i);
      }
    }
    return mutant;
  }

  private static int fieldIn(List<Range> tables, int width, SplittableRandom random) {
    Range table = tables.get(random.nextInt(tables.size()));
    return table.offset + random.nextInt(table.bytes / width) * width;
  }

  /** The ELF header, each program and section header, and each section that a loader parses. */
  private static List<Range> tablesOf(ByteBuffer elf) {
    List<Range> tables = new ArrayList<>(List.of(new Range(0, 64)));
    for (int i = 0; i < elf.getChar(56); i++) {
      tables.add(new Range(elf.getInt(32) + 56 * i, 56));
    }
    for (int i = 0; i < elf.getChar(60); i++) {
      int header = elf.getInt(40) + 64 * i;
      tables.add(new Range(header, 64));
      int type = elf.getInt(header + 4);
      int bytes = type == SHT_NOTE ? NOTE_START_BYTES : elf.getInt(header + 32);
      if (type != SHT_PROGBITS && type != SHT_NOBITS && bytes >= Long.BYTES) {
        Range contents = new Range(elf.getInt(header + 24), bytes);
        tables.addAll(List.of(contents, contents));
      }
    }
    return tables;
  }
}
