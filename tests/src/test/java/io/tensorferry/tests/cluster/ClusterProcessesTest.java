package io.tensorferry.tests.cluster;

import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** One JVM per member, and SIGKILL in mid-transfer. tests/cluster runs it in other forms. */
@EnabledOnOs(value = OS.LINUX, disabledReason = "it reads /proc")
class ClusterProcessesTest {
  private static final int MEMBERS = Integer.getInteger("tensorferry.test.members", 3);

  private static final int FETCHED_MIB = 160;
  private static final int BROADCAST_MIB = 24;
  private static final int REPAIRED_MIB = 96;

  private final List<MemberProcess> members = new ArrayList<>();
  private int started;

  @AfterEach
  void killAll() {
    members.forEach(MemberProcess::close);
  }

  @Test
  @Timeout(value = 600, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
  void theOthersFinishAndNothingLeaksWhenAMemberIsKilledDuringAFetchOrABroadcast()
      throws IOException {
    fillCluster();
    killDuringFetches();
    assertNothingLeaked();
    fillCluster();
    broadcastToAll();
    assertNothingLeaked(); // Also, the next victim finds its midpoint from what its pool holds.
    killDuringBroadcast();
    assertNothingLeaked();
    if (!MemberProcess.NAMESPACES) {
      fillCluster();
      killInAChainThatSharesOneCopy();
      assertNothingLeaked();
    }
  }

  /** The victim dies as both a fetcher and an owner. */
  private void killDuringFetches() {
    MemberProcess owner = members.get(0);
    MemberProcess bereft = members.get(1);
    MemberProcess victim = members.get(2);
    String ref = owner.ask("lease " + FETCHED_MIB);
    fetchUntilMidway(bereft, victim.ask("lease " + FETCHED_MIB));
    fetchUntilMidway(victim, ref);
    List<MemberProcess> bystanders = List.copyOf(members.subList(3, MEMBERS));
    bystanders.forEach(member -> member.tell("fetch " + ref));

    kill(victim);

    assertThat(bereft.ask("resume")).isEqualTo("UNREACHABLE");
    assertThat(bereft.ask("fetch " + ref)).isEqualTo(FETCHED_MIB + " MiB intact");
    assertEachSays(bystanders, FETCHED_MIB + " MiB intact");
    owner.tell("release");
    owner.tell("down " + victim.address());
  }

  private void broadcastToAll() {
    MemberProcess source = members.get(0);
    assertThat(source.ask("broadcast " + BROADCAST_MIB + " " + addresses(chain()))).isEmpty();
    assertThat(source.nextLine()).as("bytes sent").isEqualTo(Integer.toString(BROADCAST_MIB << 20));
    assertEachSays(chain(), "received " + BROADCAST_MIB + " MiB intact");
  }

  private void killDuringBroadcast() {
    MemberProcess source = members.get(0);
    // On one host, only the first member gets pieces.
    MemberProcess victim = chain().get(MemberProcess.NAMESPACES ? (chain().size() - 1) / 2 : 0);
    victim.ask("halt-midway " + REPAIRED_MIB);
    source.tell("broadcast " + REPAIRED_MIB + " " + addresses(chain()));
    assertThat(victim.nextLine()).isEqualTo("midway");

    kill(victim);

    assertThat(source.nextLine()).as("the failed members").isEqualTo(victim.address());
    assertThat(Long.parseLong(source.nextLine())).isLessThanOrEqualTo(2L * REPAIRED_MIB << 20);
    assertEachSays(chain(), "received " + REPAIRED_MIB + " MiB intact");
    source.tell("down " + victim.address());
  }

  /** The victim has mapped the message, and has yet to hand it to the last member. */
  private void killInAChainThatSharesOneCopy() {
    List<MemberProcess> all = sorted(members);
    MemberProcess source = all.get(0);
    MemberProcess victim = all.get(MEMBERS - 2);
    MemberProcess last = all.get(MEMBERS - 1);
    assertThat(last.ask("halt")).isEqualTo("halted");
    String file = source.ask("share " + BROADCAST_MIB + " " + addresses(all));
    String mapped = "mapped " + BROADCAST_MIB + " MiB intact from " + file;
    assertEachSays(all.subList(0, MEMBERS - 1), mapped);

    kill(victim);

    assertThat(last.ask("resume")).isEqualTo(mapped);
    assertThat(source.nextLine()).as("the failed members").isIn("", victim.address());
    assertThat(source.nextLine()).as("bytes sent").isEqualTo(Integer.toString(BROADCAST_MIB << 20));
  }

  private void fillCluster() throws IOException {
    int before = members.size();
    while (members.size() < MEMBERS) {
      members.add(new MemberProcess(++started));
    }
    // Else the count below could still include a member that was killed.
    members.subList(0, before).forEach(member -> awaitMembers(member, before));
    members.subList(before, MEMBERS).forEach(each -> each.tell("join " + members.get(0).address()));
    members.forEach(member -> awaitMembers(member, MEMBERS));
  }

  private List<MemberProcess> chain() {
    return sorted(members.subList(1, members.size()));
  }

  private static List<MemberProcess> sorted(List<MemberProcess> some) {
    return some.stream().sorted(Comparator.comparing(MemberProcess::address)).toList();
  }

  private void kill(MemberProcess member) {
    member.close();
    members.remove(member);
  }

  private void assertNothingLeaked() {
    members.forEach(member -> assertThat(member.ask("bytes-in-use")).isEqualTo("0"));
  }

  private static void awaitMembers(MemberProcess member, int count) {
    assertThat(member.ask("await-members " + count)).isEqualTo(Integer.toString(count));
  }

  private static void fetchUntilMidway(MemberProcess member, String ref) {
    member.ask("halt-midway " + FETCHED_MIB);
    assertThat(member.ask("fetch " + ref)).isEqualTo("midway");
  }

  private static void assertEachSays(List<MemberProcess> some, String line) {
    some.forEach(member -> assertThat(member.nextLine()).isEqualTo(line));
  }

  private static String addresses(List<MemberProcess> some) {
    return some.stream().map(MemberProcess::address).collect(joining(" "));
  }
}
