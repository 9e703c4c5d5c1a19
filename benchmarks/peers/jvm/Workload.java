import java.lang.management.CompilationMXBean;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.function.Consumer;

/**
 * The work every JVM driver does; see native/workload.h, which has the same command line and rules.
 */
final class Workload {
  private static final int ACK_BYTES = 8;
  private static final int ACKS_PER_WINDOW = 4;
  private static final int MIN_ROUND_TRIPS = 10;
  private static final int MAX_ROUND_TRIPS = 1 << 23;
  private static final long WARMUP_PHASE_NS = 1_000_000_000L;
  private static final long MAX_WARMUP_NS = 30_000_000_000L;
  private static final double SETTLED_JIT_SHARE = 0.03;
  private static final CompilationMXBean JIT = ManagementFactory.getCompilationMXBean();

  final String variant;
  final String address;
  final boolean client;
  final int bytes;
  final int slots;
  final int inBytes;

  private final boolean stream;
  private final boolean fresh;
  private final int ackEvery;
  private final long warmupNs;
  private final long measureNs;
  private final ByteBuffer[] out;
  private final ByteBuffer[] in;
  private final long[] rtts;
  private Consumer<ByteBuffer> sender;
  private boolean measuring;
  private long sent;
  private long received;
  private long sentBeforePhase;
  private long phaseStart;
  private long pingStart;
  private long phaseNs = WARMUP_PHASE_NS;
  private long warmedNs;
  private long jitMillis;

  /**
   * The application's buffers are off-heap if {@code direct}, else byte arrays. A library that
   * {@code copiesAtOnce} is done with each before the next, so that the best allocator for new
   * messages has only one.
   */
  Workload(String[] args, boolean direct, boolean copiesAtOnce) {
    variant = args[0];
    stream = args[1].equals("stream");
    fresh = args[2].equals("fresh");
    bytes = Integer.parseInt(args[3]);
    slots = stream ? Integer.parseInt(args[4]) : 1;
    ackEvery = stream ? slots / ACKS_PER_WINDOW : 1;
    warmupNs = (long) (Double.parseDouble(args[5]) * 1e9);
    measureNs = (long) (Double.parseDouble(args[6]) * 1e9);
    client = args.length > 7;
    address = client ? args[7] : null;
    inBytes = stream && client ? ACK_BYTES : bytes;
    int count = copiesAtOnce && !args[2].equals("posted") ? 1 : slots;
    out = touched(count, stream && !client ? ACK_BYTES : bytes, direct);
    in = touched(count, inBytes, direct);
    rtts = new long[client && !stream ? MAX_ROUND_TRIPS : 0];
    System.gc(); // moves the buffers to the old generation now, not during the measurement
  }

  private ByteBuffer[] touched(int count, int size, boolean direct) {
    byte[] filler = new byte[size];
    Arrays.fill(filler, (byte) 0x5a);
    ByteBuffer[] buffers = new ByteBuffer[count];
    Arrays.setAll(
        buffers,
        i ->
            (direct ? ByteBuffer.allocateDirect(size) : ByteBuffer.allocate(size))
                .put(0, filler)
                .order(ByteOrder.LITTLE_ENDIAN));
    return buffers;
  }

  static void fail(Object why) {
    System.err.println("failed: " + why);
    Runtime.getRuntime().halt(1);
  }

  ByteBuffer inbox(long i) {
    return in[(int) i & (in.length - 1)];
  }

  void start(Consumer<ByteBuffer> sender) {
    this.sender = sender;
    if (client) {
      startPhase();
    }
  }

  /** Call once per message, in order, when message i lies complete in {@code inbox(i)}. */
  void received() {
    long seq = received++;
    ByteBuffer buffer = inbox(seq);
    if (fresh
        ? !FreshData.isIn(buffer.clear(), seq)
        : buffer.getLong(0) != seq || buffer.getLong(inBytes - 8) != seq) {
      fail("the check of a message's contents");
    }
    if (!client) {
      if ((received & (ackEvery - 1)) == 0) {
        send(1);
      }
      return;
    }
    long now = System.nanoTime();
    long elapsed = now - phaseStart;
    long n = sent - sentBeforePhase;
    boolean more = elapsed < phaseNs;
    if (!stream) { // records during warm-up too, so that the JIT has compiled this path
      rtts[(int) (n - 1) & (MAX_ROUND_TRIPS - 1)] = now - pingStart;
      more = n < MIN_ROUND_TRIPS || (more && n < MAX_ROUND_TRIPS);
    }
    pingStart = now;
    if (more) {
      send(ackEvery);
    } else if (received * ackEvery == sent) {
      endPhase(n, elapsed);
    }
  }

  /** Warm-up phases repeat until the minimum time has passed and the JIT compiler has settled. */
  private void endPhase(long n, long elapsed) {
    if (measuring) {
      report(n, elapsed);
    }
    long jitBefore = jitMillis;
    jitMillis = JIT.getTotalCompilationTime();
    warmedNs += elapsed;
    boolean settled = (jitMillis - jitBefore) * 1e6 < SETTLED_JIT_SHARE * elapsed;
    measuring = warmedNs >= (settled ? warmupNs : MAX_WARMUP_NS);
    if (measuring) {
      phaseNs = measureNs;
    }
    startPhase();
  }

  private void startPhase() {
    sentBeforePhase = sent;
    phaseStart = pingStart = System.nanoTime();
    send(slots);
  }

  private void send(int count) {
    for (int i = 0; i < count; i++) {
      long seq = sent++;
      ByteBuffer buffer = out[(int) seq & (out.length - 1)];
      if (fresh) {
        FreshData.write(buffer, seq);
      } else {
        buffer.putLong(0, seq).putLong(buffer.capacity() - 8, seq);
      }
      sender.accept(buffer);
    }
  }

  private void report(long n, long elapsed) {
    if (stream) {
      System.out.println("{\"messages\":" + n + ",\"ns\":" + elapsed + "}");
    } else {
      Arrays.sort(rtts, 0, (int) n);
      System.out.println(
          "{\"messages\":"
              + n
              + ",\"p50_ns\":"
              + rtts[(int) (n / 2)]
              + ",\"p99_ns\":"
              + rtts[(int) (n * 99 / 100)]
              + "}");
    }
    Runtime.getRuntime().halt(0);
  }
}
