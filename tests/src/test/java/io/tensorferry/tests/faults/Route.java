package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CopyReason;
import io.tensorferry.tests.channel.Rig;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicInteger;

/** One direction of a {@code shm} channel between the {@link Holder}s of two parties. */
record Route(String name, Party from, Party to) {
  private static final AtomicInteger NAMES = new AtomicInteger();

  /** {@code settings} are those of {@code from}. */
  static Route open(Party from, Party to, String settings) {
    String name = "route-" + NAMES.incrementAndGet();
    assertThat(from.ask("connect", name, to.ask("accept", name, ""), settings)).isEqualTo("shm");
    return new Route(name, from, to);
  }

  /** Has each close its tensors and channels, and waits until none has any pool memory left. */
  static void expectNothingLeft(Party... parties) {
    for (Party party : parties) {
      party.ask("let-go", "");
    }
    for (Party party : parties) {
      Rig.awaitTrue(
          () -> "a process still has " + party.ask("leftovers", ""),
          () -> party.ask("leftovers", "").isEmpty());
    }
  }

  Route back() {
    return new Route(name, to, from);
  }

  /** Gives away a new tensor, which the receiver checks and keeps under the same name. */
  void give(String tensor, long bytes, int seed) {
    from.ask("make", tensor, bytes, seed);
    pass(tensor);
    to.ask("check", tensor, seed);
  }

  /** Gives away one that the sender has. */
  void pass(String tensor) {
    from.ask("give", tensor, name);
    to.ask("take", tensor, name);
  }

  /** Sends one that the sender goes on holding. */
  void share(String tensor) {
    from.ask("share", tensor, name);
    to.ask("take", tensor, name);
  }

  void expectSent(long handedOver, Map<CopyReason, ? extends Number> copied) {
    assertThat(from.ask("copies", name)).isEqualTo(handedOver + " " + new TreeMap<>(copied));
  }

  String problem() {
    return from.ask("problem", name);
  }

  /** Waits until the channel has ended at the sender. */
  String ending() {
    return from.ask("ending", name);
  }
}
