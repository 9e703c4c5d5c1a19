package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CopyReason;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** Channels to a process that is confined as containers are. */
@EnabledOnOs(OS.LINUX)
class ConfinementTest {
  private static final String EPERM = "1";
  private static final int BYTES = 3 << 20;

  @AutoClose private static Party free;
  @AutoClose private Party confined;

  @BeforeAll
  static void start() {
    free = Party.inThisJvm();
  }

  @Test
  void shmCrossesPidNamespaces() throws IOException {
    confine("root and unshare", "unshare", "--pid", "--mount-proc", "--kill-child");

    assertThat(confined.ask("pid", "")).isEqualTo("1");
    expectDataBothWays("shm");
    expectCopiesBothWays("another PID namespace");
    confined.ask("require-socket", "");
    expectCopiesBothWays("another PID namespace");
  }

  @Test
  void shmCrossesMountNamespacesAndIgnoresASmallDevShm() throws IOException {
    confine(
        "root and unshare",
        "unshare",
        "--mount",
        "--propagation=private",
        "sh",
        "-c",
        "mount -t tmpfs -o size=1m tmpfs /dev/shm && exec \"$@\"",
        "sh");

    expectDataBothWays("shm");
    expectHandOverBothWays();
    confined.ask("require-socket", "");
    expectHandOverBothWays();
    assertThat(proc("mounts")).anyMatch(line -> line.matches(".* /dev/shm .*size=1024k.*"));
  }

  /** Root may lock any amount, so this takes another user too. */
  @Test
  void shmCrossesUsersAndLocksNoMemory() throws IOException {
    confine(
        "root and setpriv",
        "prlimit",
        "--memlock=0",
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
        // The class path may lie in root's home.
        "--inh-caps=+dac_read_search",
        "--ambient-caps=+dac_read_search");

    expectDataBothWays("shm");
    expectCopiesBothWays("another user");
    confined.ask("require-socket", "");
    expectCopiesBothWays("another user");
    assertThat(proc("status")).anyMatch(line -> line.startsWith("Uid:\t65534"));
    assertThat(proc("limits")).anyMatch(line -> line.matches("Max locked memory +0 +0 .*"));
    assertThat(free.exchangeWith(confined, "providers = [tcp]"))
        .matches(Status::isCompleteExchange);
  }

  @Test
  @EnabledOnOs(
      value = OS.LINUX,
      architectures = {"amd64", "aarch64"})
  void shmNeedsNoProcessVmReadv() throws IOException {
    confined = Party.inChild();
    assertThat(confined.ask("deny", Seccomp.PROCESS_VM_READV)).isEqualTo(EPERM);

    expectDataBothWays("shm");
    expectHandOverBothWays();
  }

  @Test
  @EnabledOnOs(
      value = OS.LINUX,
      architectures = {"amd64", "aarch64"})
  void withoutMemfdCreateAChannelTakesTcpAndSaysWhy() throws IOException {
    confined = Party.inChild();
    assertThat(confined.ask("deny", Seccomp.MEMFD_CREATE)).isEqualTo(EPERM);

    assertThat(expectDataBothWays("tcp")).allMatch(end -> end.detail().contains("memfd_create"));
    Status insisting = free.exchangeWith(confined, "providers = [shm]");
    assertThat(insisting.kind()).isEqualTo("INCOMPATIBLE");
    assertThat(insisting.detail()).contains("memfd_create", "system-call filter");
  }

  private void confine(String needs, String... wrapper) throws IOException {
    Needs.assumeWorks(
        needs, Stream.concat(Stream.of(wrapper), Stream.of("true")).toArray(String[]::new));
    confined = Party.inChild(wrapper);
  }

  private List<Status> expectDataBothWays(String provider) {
    String settings = "providers = [shm, tcp]";
    List<Status> ends =
        List.of(free.exchangeWith(confined, settings), confined.exchangeWith(free, settings));
    assertThat(ends).allMatch(end -> end.isCompleteExchange() && end.provider().equals(provider));
    confined.awaitEmptyPool();
    return ends;
  }

  private void expectHandOverBothWays() {
    for (Route route : giveBothWays()) {
      route.expectSent(BYTES, Map.of());
    }
    Route.expectNothingLeft(free, confined);
  }

  private void expectCopiesBothWays(String problem) {
    for (Route route : giveBothWays()) {
      route.expectSent(0, Map.of(CopyReason.NOT_SHARED, BYTES));
      assertThat(route.problem()).contains(problem);
    }
    Route.expectNothingLeft(free, confined);
  }

  private List<Route> giveBothWays() {
    Route route = Route.open(free, confined, "");
    route.give("there", BYTES, 1);
    route.back().give("back", BYTES, 2);
    return List.of(route, route.back());
  }

  private List<String> proc(String file) throws IOException {
    return Files.readAllLines(Path.of("/proc/" + confined.process.pid(), file));
  }
}
