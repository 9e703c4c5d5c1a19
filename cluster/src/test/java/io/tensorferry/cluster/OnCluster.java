package io.tensorferry.cluster;

import io.tensorferry.actors.testkit.LeakCheck;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Three members that all test classes share, in a chain's order. No test may leak on any. */
@ExtendWith(OnCluster.Lifetime.class)
public abstract class OnCluster {
  static List<Member> all;
  protected static Member a;
  protected static Member b;
  protected static Member c;

  private List<LeakCheck> leakChecks;

  static final class Lifetime implements BeforeAllCallback {
    @Override
    public void beforeAll(ExtensionContext context) {
      context
          .getRoot()
          .getStore(ExtensionContext.Namespace.GLOBAL)
          .getOrComputeIfAbsent(Lifetime.class, key -> start());
    }
  }

  @BeforeEach
  void watchForLeaks() {
    leakChecks = all.stream().map(each -> LeakCheck.start(each.pool(), Member.PATIENCE)).toList();
  }

  @AfterEach
  void nothingLeaked() {
    leakChecks.forEach(LeakCheck::close);
  }

  /** A further member, which is downed and stopped when it is closed. */
  protected static Guest guest(String overrides) {
    return new Guest(new Member(overrides).join(a));
  }

  public record Guest(Member member) implements AutoCloseable {
    public Guest {
      all.forEach(each -> each.awaitUp(member));
    }

    @Override
    public void close() {
      member.close();
      a.down(member);
    }
  }

  private static AutoCloseable start() {
    all =
        Stream.generate(() -> new Member("tensorferry.cluster.broadcast.budget = 8MiB"))
            .limit(3)
            .sorted(Comparator.comparing(member -> member.address.toString()))
            .toList();
    a = all.get(0);
    b = all.get(1);
    c = all.get(2);
    all.forEach(member -> member.join(a));
    all.forEach(member -> all.forEach(member::awaitUp));
    return () -> all.forEach(Member::close);
  }
}
