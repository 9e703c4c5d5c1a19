package io.tensorferry.tests.faults;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.CopyReason;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/**
 * Three processes that hold each other's blocks. The tests share them, so those that do lasting
 * harm come last.
 */
@EnabledOnOs(OS.LINUX)
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class HeldBlocksTest {
  /** One that shares its slab with others, and one with a slab of its own. */
  private static final int PART = 200_000;

  private static final int WHOLE = 640 << 10;

  private static final int CAP_MIB = 16;

  @AutoClose private Party home;
  @AutoClose private Party middle;
  @AutoClose private Party last;
  private boolean middleIsDead;

  @BeforeAll
  void start() throws IOException {
    middle = Party.inChild();
    last = Party.inChild();
    home = Party.inThisJvm("tensorferry.max-native-memory = " + CAP_MIB + "MiB");
  }

  @AfterEach
  void nothingIsLeft() {
    Route.expectNothingLeft(
        middleIsDead ? new Party[] {home, last} : new Party[] {home, middle, last});
  }

  @Test
  @Order(1)
  void aSealedTensorIsOneCopyInEveryProcessThatGetsIt() {
    home.ask("make", "model", 3 << 20, 1);
    home.ask("seal", "model");
    for (Party reader : List.of(middle, last)) {
      Route route = Route.open(home, reader, "");
      route.share("model");
      route.expectSent(3 << 20, Map.of());
      assertThat(reader.ask("place", "model")).isEqualTo(home.ask("place", "model"));
      assertThat(reader.ask("writable", "model")).isEqualTo("false");
    }

    Route.expectNothingLeft(home, middle);
    last.ask("check", "model", 1);
  }

  @Test
  @Order(2)
  void aReceiverThatKeepsEverythingDoesNotPinItsSendersCap() {
    Route route = Route.open(home, middle, "");
    int count = (3 * CAP_MIB << 20) / (PART + WHOLE);
    for (int i = 0; i < count; i++) {
      route.give("part" + i, PART, i);
      route.give("whole" + i, WHOLE, i);
    }
    route.expectSent((long) count * (PART + WHOLE), Map.of());
    for (int i = 0; i < count; i++) {
      middle.ask("check", "part" + i, i);
      middle.ask("check", "whole" + i, i);
    }
  }

  /** One process is frozen as a receiver and as a sender. */
  @Test
  @Order(3)
  void aFrozenPeerThatWakesAndWritesHarmsNothing() {
    Route route = Route.open(home, middle, "peer-timeout = 3s");
    // Each keeps its slab in its pool.
    home.ask("make", "neighbour", PART, 1);
    middle.ask("make", "neighbour", PART, 2);
    route.give("theirs", PART, 3);
    route.back().give("ours", PART, 4);
    route.expectSent(PART, Map.of());
    route.back().expectSent(PART, Map.of());

    middle.process.freeze();
    try {
      assertThat(route.ending()).isEqualTo("PEER_LOST");
      for (int i = 0; i < 8; i++) {
        home.ask("make", "later" + i, PART, 10 + i);
      }
    } finally {
      middle.process.thaw();
    }
    middle.ask("check", "theirs", 3);
    middle.ask("write", "theirs", 5);
    assertThat(route.back().ending()).isEqualTo("PEER_LOST");
    middle.ask("reuse", PART);

    home.ask("check", "neighbour", 1);
    home.ask("check", "ours", 4);
    for (int i = 0; i < 8; i++) {
      home.ask("check", "later" + i, 10 + i);
    }
  }

  @Test
  @Order(4)
  void aBlockThatWasPassedOnStaysAwayWhenOnlyTheSecondChannelEnds() {
    Route first = Route.open(home, middle, "");
    Route second = Route.open(middle, last, "");
    first.give("passed", PART, 1);
    second.pass("passed");
    second.expectSent(PART, Map.of());
    middle.ask("hang-up", second.name());
    // The middle's return is ahead of this message.
    first.back().give("mark", 1, 2);

    home.ask("reuse", PART);
    last.ask("check", "passed", 1);
  }

  /** The one that is killed has received blocks, sent its own, and passed others on. */
  @Test
  @Order(5)
  void aChainOutlivesItsMiddle() {
    Route first = Route.open(home, middle, "");
    Route second = Route.open(middle, last, "");
    home.ask("make", "passed", PART, 1);
    String place = home.ask("place", "passed");
    first.pass("passed");
    second.pass("passed");
    assertThat(last.ask("place", "passed")).isEqualTo(place);
    first.give("held", WHOLE, 2);
    second.give("orphan", WHOLE, 3);
    second.expectSent(PART + WHOLE, Map.of());

    middle.close();
    middleIsDead = true;
    assertThat(first.ending()).isEqualTo("PEER_LOST");
    assertThat(second.back().ending()).isEqualTo("PEER_LOST");

    assertThat(home.ask("reuse", PART)).isEqualTo("0");
    last.ask("check", "passed", 1);
    last.ask("check", "orphan", 3);
    // It can still be handed on, though the process that made it is gone.
    Route onward = Route.open(last, home, "");
    last.ask("write", "orphan", 4);
    onward.pass("orphan");
    onward.expectSent(WHOLE, Map.of());
    home.ask("check", "orphan", 4);
  }

  @Test
  @Order(6)
  void aProcessWithFewDescriptorsLeavesMostToItsOwnerAndGetsCopies() {
    Needs.assumeWorks("prlimit", "prlimit", "--pid", "" + last.process.pid(), "--nofile=256");
    Route out = Route.open(last, home, "");
    for (int i = 0; i < 70; i++) {
      last.ask("make", "own" + i, WHOLE, i);
    }
    for (int i : new int[] {63, 64}) {
      out.pass("own" + i);
      home.ask("check", "own" + i, i);
    }
    out.expectSent(WHOLE, Map.of(CopyReason.LIMIT, WHOLE));

    Route in = out.back();
    last.ask("leave", 0);
    in.give("copied", WHOLE, 1);
    last.ask("leave", 256);
    in.give("mapped", PART, 2);
    in.expectSent(PART, Map.of(CopyReason.LIMIT, WHOLE));

    // It kept no descriptor to pass this on by.
    out.pass("mapped");
    home.ask("check", "mapped", 2);
    out.expectSent(WHOLE, Map.of(CopyReason.LIMIT, WHOLE + PART));
  }
}
