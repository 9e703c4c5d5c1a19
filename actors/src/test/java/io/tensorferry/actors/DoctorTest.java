package io.tensorferry.actors;

import static java.util.concurrent.TimeUnit.SECONDS;
import static org.assertj.core.api.Assertions.assertThat;

import akka.actor.testkit.typed.javadsl.ActorTestKit;
import akka.actor.testkit.typed.javadsl.TestProbe;
import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.actors.internal.fabric.NicPair;
import io.tensorferry.actors.internal.host.FakeHost;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.verbs.internal.Device;
import java.lang.reflect.Proxy;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import javax.net.ssl.SSLContext;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** The doctor's channels. {@code ibverbs} is made to fail, so that any host gives the same. */
class DoctorTest {
  private static final Endpoint ANY_PORT = Endpoint.parse(":0");
  private static final Duration AMPLE = Duration.ofMinutes(1);
  private static final ActorTestKit KIT =
      ActorTestKit.create(
          ConfigFactory.parseString("tensorferry { ibverbs.devices = [absent], tcp.nics = 2 }"));
  private static final Tensorferry FERRY = Tensorferry.get(KIT.system());
  private static final ChannelSettings TCP = FERRY.settings().withProvider("tcp");

  @AfterAll
  static void stop() {
    KIT.shutdownTestKit();
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void loopBackTransfersNeedNoCredentialsAndLeaveNoMemory(@TempDir Path root) throws Exception {
    FakeHost host = new FakeHost(root);
    Path absent = root.resolve("absent");
    ChannelSettings settings =
        FERRY
            .settings()
            .withSecretFile(absent)
            .withTls(absent, absent, absent)
            .withReceiveDevice(new SimGpu(null, 0).device)
            .withReceiveMode(ReceiveMode.OFFERS);
    assertThat(new LoopbackCheck(KIT.system()).report(settings, true, host.files, host.findings))
        .containsExactly("shm", "tcp");
    assertThat(host.problems()).containsExactly("provider-failed ibverbs");
    assertThat(host.text()).contains("tcp: works, on 4 of 4 NIC pairs");
    assertThat(FERRY.pool().bytesInUse()).isZero();
  }

  @Test
  void aServicesOwnTlsContextAndLimitsDoNotFailItsProviders(@TempDir Path root) throws Exception {
    ChannelSettings limited =
        TCP.withOverrides(
            ConfigFactory.parseString("max-rank = 0, max-tensors = 0, max-descriptor-size = 8"));
    for (ChannelSettings settings : List.of(TCP.withTls(SSLContext.getDefault()), limited)) {
      FakeHost host = new FakeHost(root);
      assertThat(new LoopbackCheck(KIT.system()).report(settings, true, host.files, host.findings))
          .containsExactly("tcp");
    }
  }

  @Test
  @EnabledOnOs(OS.LINUX)
  void aPlainListenerAnswersOnEachProviderAndItsHandlerHearsNothing() throws Exception {
    TestProbe<Channel.Event> handler = KIT.createTestProbe();
    ChannelSettings rails =
        FERRY.settings().withOverrides(ConfigFactory.parseString("same-rail-only = on"));
    try (Listener listener =
        FERRY.listen(ANY_PORT, handler.ref(), rails).toCompletableFuture().join()) {
      Doctor.Report report =
          Doctor.examinePeer(KIT.system(), listener.endpoint(), FERRY.settings());
      Config json = FakeHost.parse(report.toJson());
      assertThat(json.getString("peer.provider")).isEqualTo("shm");
      assertThat(json.getConfigList("providers"))
          .map(each -> each.getString("name") + " " + each.getBoolean("works"))
          .containsExactly("shm true", "ibverbs false", "tcp true");
      assertThat(json.getConfigList("providers").get(2).getConfigList("pairs"))
          .map(pair -> pair.getBoolean("works"))
          .containsExactly(true, false, false, true);
      assertThat(report.toString()).containsPattern("tcp0 +ok  --\n +tcp1 +--  ok");
      assertThat(FakeHost.problems(report.toJson())).noneMatch(problem -> problem.startsWith("p"));

      FERRY.connect(
          listener.endpoint(),
          KIT.<Channel.Event>createTestProbe().ref(),
          TCP.withMetadata(Map.of("real", "")));
      Channel.Event first = handler.receiveMessage(AMPLE);
      Channel.Event second = handler.receiveMessage(AMPLE);
      assertThat(second.channel()).isEqualTo(first.channel());
      assertThat(((Channel.StateChanged) second).info().peer().metadata()).containsOnlyKeys("real");
    }
  }

  @Test
  void aBlockingAcceptWaitsOnForARealPeer() throws Exception {
    try (BlockingTensorferry other = BlockingTensorferry.create();
        BlockingListener listener = other.listen(ANY_PORT)) {
      FutureTask<Peer> accepted = new FutureTask<>(() -> listener.accept().info().peer());
      new Thread(accepted).start();
      assertThat(Doctor.examinePeer(KIT.system(), listener.endpoint(), TCP).works()).isTrue();
      other.connect(listener.endpoint()).close();
      assertThat(accepted.get(AMPLE.toSeconds(), SECONDS).metadata()).isEmpty();
    }
  }

  @Test
  void aGatekeeperDecidesAndWhatItSendsIsNotLost() throws Exception {
    TestProbe<ConnectionRequest> gatekeeper = KIT.createTestProbe();
    try (Listener listener =
        FERRY.listenForRequests(ANY_PORT, gatekeeper.ref()).toCompletableFuture().join()) {
      FutureTask<Doctor.Report> refused = examine(listener.endpoint(), TCP);
      gatekeeper.receiveMessage(AMPLE).reject("members only");
      assertThat(refused.get().works()).isFalse();
      assertThat(refused.get().toString()).contains("members only", "Doctor.answer");

      FutureTask<Doctor.Report> admitted = examine(listener.endpoint(), TCP);
      TestProbe<Channel.Answer> answers = KIT.createTestProbe();
      gatekeeper
          .receiveMessage(AMPLE)
          .accept(KIT.<Channel.Event>createTestProbe().ref())
          .tell(
              Channel.send(TensorMessage.of("job", FERRY.pool().copyOf(new int[1])))
                  .answerTo(answers.ref(), 1));
      assertThat(answers.receiveMessage(AMPLE).succeeded()).isFalse();
      assertThat(admitted.get().works()).isTrue();
    }
  }

  @Test
  void aWrongSecretAndNoCommonProviderAreToldApart() throws Exception {
    ChannelSettings settings = FERRY.settings().withProvider("ibverbs").withSecret("right");
    try (Listener listener =
        FERRY
            .listen(ANY_PORT, KIT.<Channel.Event>createTestProbe().ref(), settings)
            .toCompletableFuture()
            .join()) {
      Doctor.Report wrong = examine(listener.endpoint(), settings.withSecret("wrong")).get();
      assertThat(wrong.toString())
          .contains("secret is wrong", "Remedy: give the doctor the secret");
      Doctor.Report right = examine(listener.endpoint(), settings.withProvider("auto")).get();
      assertThat(right.toString())
          .contains("authenticated", "shm: DOES NOT WORK: the peer's settings do not allow it")
          .contains("tcp: DOES NOT WORK: the peer's settings do not allow it");
      assertThat(List.of(wrong, right)).noneMatch(Doctor.Report::works);
    }
  }

  @Test
  void aSilentPortIsGivenUp() throws Exception {
    try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
      Endpoint endpoint =
          Endpoint.of(silent.getInetAddress().getHostAddress(), silent.getLocalPort());
      Doctor.Report report =
          examine(
                  endpoint,
                  TCP.withOverrides(ConfigFactory.parseString("handshake-timeout = 50ms")))
              .get();
      assertThat(report.works()).isFalse();
      assertThat(FakeHost.problems(report.toJson())).contains("peer-failed " + endpoint);
      assertThat(report.toString()).contains("handshake-timeout");
    }
  }

  @Test
  void pairsThatFailAlikeAreOneProblem(@TempDir Path root) {
    Device device =
        (Device)
            Proxy.newProxyInstance(
                Device.class.getClassLoader(),
                new Class<?>[] {Device.class},
                (proxy, method, arguments) -> "mlx5_0:1");
    List<NicPair> pairs =
        IntStream.range(0, 3).mapToObj(i -> new NicPair(i, 0, i, device)).toList();
    pairs.subList(1, 3).forEach(pair -> pair.leaveOut("its probe failed"));
    FakeHost host = new FakeHost(root);
    Trial.report(
        List.of(new Trial("ibverbs", null, pairs.stream().map(ChannelInfo.NicPair::new).toList())),
        host.findings);
    assertThat(host.text()).containsPattern("on 1 of 3 .*\n.* 0   1   2\n +mlx5_0:1 +ok  --  --");
    assertThat(host.problems())
        .containsExactly("pair-failed mlx5_0:1 to remote NIC 1 mlx5_0:1 to remote NIC 2");
  }

  private static FutureTask<Doctor.Report> examine(Endpoint listener, ChannelSettings settings) {
    FutureTask<Doctor.Report> task =
        new FutureTask<>(() -> Doctor.examinePeer(KIT.system(), listener, settings));
    new Thread(task).start();
    return task;
  }
}
