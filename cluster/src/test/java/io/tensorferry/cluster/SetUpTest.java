package io.tensorferry.cluster;

import static io.tensorferry.cluster.Member.PATIENCE;
import static io.tensorferry.cluster.Member.assertFails;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import io.tensorferry.cluster.TensorClusterException.Kind;
import java.net.InetAddress;
import java.net.ServerSocket;
import org.junit.jupiter.api.Test;

class SetUpTest {
  @Test
  void aSystemWithoutAkkaClusterIsToldWhatToSet() {
    try (Member member = new Member("akka.actor.provider = local")) {
      assertThatIllegalArgumentException()
          .isThrownBy(member::cluster)
          .withMessageContaining("set akka.actor.provider = cluster");
    }
  }

  @Test
  void aPortThatIsTakenFailsEveryUseWithTheSetting() throws Exception {
    try (ServerSocket taken = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
        Member member = new Member("tensorferry.cluster.port = " + taken.getLocalPort())) {
      String fix = "tensorferry.cluster.hostname and port";
      assertFails(member.cluster().listening(), Kind.UNREACHABLE, fix);
      TensorRef ref = member.cluster().lease(member.message(1, 8), PATIENCE).ref();
      assertFails(member.cluster().fetch(ref, PATIENCE), Kind.UNREACHABLE, fix);
    }
  }
}
