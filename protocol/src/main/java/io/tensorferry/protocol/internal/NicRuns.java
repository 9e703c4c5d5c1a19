package io.tensorferry.protocol.internal;

import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * Which of one end's NICs is nearest to each part of a payload. A run lasts until the next starts.
 * Immutable.
 *
 * <pre>
 * u16 count, then for each:   u64 start | u16 NIC
 * </pre>
 */
public final class NicRuns {
  public static final int ANY_NIC = -1;
  public static final NicRuns NONE = new NicRuns(new long[0], new int[0]);

  /** So that an announcement fits the smallest frame. */
  public static final int MAX_RUNS = 64;

  private static final int RUN_BYTES = Long.BYTES + Short.BYTES;

  private final long[] starts;
  private final int[] nics;

  private NicRuns(long[] starts, int[] nics) {
    this.starts = starts;
    this.nics = nics;
  }

  /** These runs and a later one, unless that changes nothing or is one too many. */
  public NicRuns then(long start, int nic) {
    int count = nics.length;
    if (count == MAX_RUNS || (count > 0 && nics[count - 1] == nic)) {
      return this;
    }
    NicRuns longer = new NicRuns(Arrays.copyOf(starts, count + 1), Arrays.copyOf(nics, count + 1));
    longer.starts[count] = start;
    longer.nics[count] = nic;
    return longer;
  }

  public int nicAt(long offset) {
    int next = firstAfter(offset);
    return next == 0 ? ANY_NIC : nics[next - 1];
  }

  /** How far it is from {@code offset} to the next run, or {@link Long#MAX_VALUE}. */
  public long bytesFrom(long offset) {
    int next = firstAfter(offset);
    return next == starts.length ? Long.MAX_VALUE : starts[next] - offset;
  }

  int encodedBytes() {
    return nics.length == 0 ? 0 : Short.BYTES + nics.length * RUN_BYTES;
  }

  void write(ByteBuffer buffer, int at) {
    for (int i = 0; i < nics.length; i++) {
      int run = at + Short.BYTES + i * RUN_BYTES;
      buffer.putShort(at, (short) nics.length);
      buffer.putLong(run, starts[i]).putShort(run + Long.BYTES, (short) nics[i]);
    }
  }

  static NicRuns read(ByteBuffer buffer, int at, int bytes) {
    int count = bytes < Short.BYTES ? 0 : buffer.getChar(at);
    if (count == 0) {
      return NONE;
    }
    if (count > MAX_RUNS || Short.BYTES + count * RUN_BYTES > bytes) {
      throw new ProtocolException("it announced " + count + " runs of NICs in " + bytes + " bytes");
    }
    NicRuns runs = new NicRuns(new long[count], new int[count]);
    for (int i = 0; i < count; i++) {
      int run = at + Short.BYTES + i * RUN_BYTES;
      runs.starts[i] = buffer.getLong(run);
      runs.nics[i] = buffer.getChar(run + Long.BYTES);
      if (runs.starts[i] <= (i == 0 ? -1 : runs.starts[i - 1])) {
        throw new ProtocolException("it announced runs of NICs that are out of order");
      }
    }
    return runs;
  }

  @Override
  public String toString() {
    return "NICs " + Arrays.toString(nics) + " from " + Arrays.toString(starts);
  }

  private int firstAfter(long offset) {
    int found = Arrays.binarySearch(starts, offset);
    return found >= 0 ? found + 1 : -found - 1;
  }
}
