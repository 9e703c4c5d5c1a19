import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.FragmentHandler;
import java.nio.ByteBuffer;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.UnsafeBuffer;

/**
 * Aeron IPC, one spinning thread per process; the server's thread also does the media driver's
 * work. Aeron caps a message at 16 MiB, so a tensor goes as single-frame pieces, copied straight
 * into place.
 */
public final class AeronPeer {
  private static final String CHANNEL = "aeron:ipc?mtu=32768|term-length=4m|sparse=false";
  private static final int IDLE_POLLS_PER_DUTY = 256;
  private static final int BYTES_PER_DUTY = 128 << 10;

  private final Workload work;
  private final AgentInvoker driver;
  private final UnsafeBuffer source = new UnsafeBuffer();
  private ExclusivePublication publication;
  private long arrived;
  private int filled;
  private int bytesSinceDuty;

  private AeronPeer(Workload work, AgentInvoker driver) {
    this.work = work;
    this.driver = driver;
  }

  public static void main(String[] args) {
    Workload work = new Workload(args, true, true);
    String directory = System.getenv("PEER_SHM_DIR") + "/aeron";
    AgentInvoker driver =
        work.client
            ? null
            : MediaDriver.launch(
                    new MediaDriver.Context()
                        .aeronDirectoryName(directory)
                        .threadingMode(ThreadingMode.INVOKER))
                .sharedAgentInvoker();
    if (!work.client) {
      System.out.println(directory);
    }
    new AeronPeer(work, driver)
        .run(
            Aeron.connect(
                new Aeron.Context().aeronDirectoryName(directory).driverAgentInvoker(driver)));
  }

  private void run(Aeron aeron) {
    publication = aeron.addExclusivePublication(CHANNEL, work.client ? 1 : 2);
    Subscription subscription = aeron.addSubscription(CHANNEL, work.client ? 2 : 1);
    while (!publication.isConnected() || !subscription.isConnected()) {
      driverDuty();
    }
    Image image = subscription.imageAtIndex(0);
    FragmentHandler onPiece =
        (frame, offset, length, header) -> {
          frame.getBytes(offset, work.inbox(arrived), filled, length);
          bytesSinceDuty += length;
          filled += length;
          if (filled < work.inBytes) {
            return;
          }
          filled = 0;
          arrived++;
          work.received();
        };
    work.start(this::send);
    for (int idle = 0; ; ) {
      idle = image.poll(onPiece, 16) == 0 ? idle + 1 : 0;
      if (idle == IDLE_POLLS_PER_DUTY || bytesSinceDuty >= BYTES_PER_DUTY) {
        idle = 0;
        driverDuty();
      }
    }
  }

  private void send(ByteBuffer data) {
    source.wrap(data);
    for (int offset = 0; offset < data.capacity(); ) {
      int length = Math.min(data.capacity() - offset, publication.maxPayloadLength());
      long result = publication.offer(source, offset, length);
      if (result > 0) {
        offset += length;
      } else if (result == Publication.CLOSED) {
        Workload.fail("publication closed");
      } else {
        driverDuty();
      }
    }
  }

  private void driverDuty() {
    bytesSinceDuty = 0;
    if (driver != null) {
      driver.invoke();
    }
  }
}
