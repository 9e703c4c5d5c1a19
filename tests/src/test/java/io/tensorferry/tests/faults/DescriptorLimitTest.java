package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.tests.faults.Party.Side;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A process that runs out of descriptors at each step of its very first channel. */
class DescriptorLimitTest {
  private static final int LIMIT = 256;
  private static final int ENOUGH = 12;
  private static final Duration WAIT = Duration.ofSeconds(1);
  private static final String IMPATIENT = "handshake-timeout = " + WAIT.toMillis() + "ms";

  @AutoClose private Party starved;
  @AutoClose private Party other;

  @BeforeEach
  void start() throws IOException {
    Needs.assumeWorks("prlimit", "prlimit", "--nofile=" + LIMIT, "true");
    starved = Party.inChild("prlimit", "--nofile=" + LIMIT);
    other = Party.inThisJvm();
  }

  @Test
  void aDiallerFailsOrFallsBackAndThenRecovers() {
    Endpoint endpoint = other.serve(Party.LOOPBACK, "");

    starved.ask("leave", 0);
    Status refused = starved.dial(endpoint, Script.EXCHANGE, "").awaitEnd();
    assertThat(refused.kind()).as("%s", refused).isEqualTo("LOCAL_FAILURE");
    assertThat(refused.detail()).contains("ulimit -n");

    raiseStepByStep(starved, endpoint);
  }

  @Test
  void aListenerWaitsWithoutSpinningAndThenRecovers() {
    Endpoint endpoint = starved.serve(Party.LOOPBACK, "");
    starved.ask("leave", 0);
    Side patient = other.dial(endpoint, Script.EXCHANGE, "");

    long beforeNs = Long.parseLong(starved.ask("loop-cpu", ""));
    assertThat(other.dial(endpoint, Script.EXCHANGE, IMPATIENT).awaitEnd().kind())
        .isIn("TIMED_OUT", "UNREACHABLE");
    // Processor time, which a loaded machine does not stretch.
    assertThat(Long.parseLong(starved.ask("loop-cpu", "")) - beforeNs)
        .isLessThan(WAIT.toNanos() / 4);

    starved.ask("leave", 1);
    expectDataOrTypedFailure(patient.awaitEnd());
    raiseStepByStep(other, endpoint);
  }

  private void raiseStepByStep(Party dialler, Endpoint endpoint) {
    List<String> outcomes = new ArrayList<>();
    for (int free = 1; free <= ENOUGH; free++) {
      starved.ask("leave", free);
      Status end = dialler.dial(endpoint, Script.EXCHANGE, "").awaitEnd();
      expectDataOrTypedFailure(end);
      outcomes.add(free + ": " + (end.isCompleteExchange() ? end.provider() : end.kind()));
    }
    System.out.println("By free descriptors: " + outcomes);

    starved.ask("leave", LIMIT);
    Status recovered = dialler.dial(endpoint, Script.EXCHANGE, "").awaitEnd();
    assertThat(recovered).matches(Status::isCompleteExchange);
    assertThat(recovered.provider()).as("%s", recovered).isEqualTo("shm");
    starved.awaitEmptyPool();
  }

  private static void expectDataOrTypedFailure(Status end) {
    assertThat(end.detail()).doesNotContain("internal error");
    if (!end.isCompleteExchange()) {
      assertThat(end.kind()).as("%s", end).isIn("LOCAL_FAILURE", "PEER_LOST");
      assertThat(end.detail()).contains("ulimit -n");
    }
  }
}
