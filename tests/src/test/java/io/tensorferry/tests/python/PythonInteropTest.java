package io.tensorferry.tests.python;

import static io.tensorferry.tests.channel.Rig.PATIENCE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.CloseReason;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Outcome;
import io.tensorferry.actors.ReceiveMode;
import io.tensorferry.actors.RequestFailedException;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.actors.direct.ChannelClosedException;
import io.tensorferry.actors.direct.TransferFailedException;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tests.channel.Authority;
import io.tensorferry.tests.channel.Rig;
import java.nio.ByteBuffer;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The JVM's half of each scenario in {@code python/tests/jvm_peer.py}. */
class PythonInteropTest {
  private static final String PATIENT =
      "tensorferry.channel { handshake-timeout = 2m, peer-timeout = 2m, close-timeout = 2m }";
  private static final int MIB = 1 << 20;

  private static BlockingTensorferry ferry;

  private final List<String> pythonSettings = new ArrayList<>();
  private ChannelSettings settings;
  @TempDir Path folder;

  enum PythonIs {
    DIALLER,
    LISTENER
  }

  private interface Half {
    void play(BlockingChannel channel) throws Exception;
  }

  @BeforeAll
  static void start() {
    ferry = BlockingTensorferry.create(ConfigFactory.parseString(PATIENT));
  }

  @AfterAll
  static void stop() throws Exception {
    ferry.close();
  }

  @BeforeEach
  void needsPython() {
    PythonPeer.assumeInstalled();
    settings = ferry.settings();
  }

  @ParameterizedTest
  @CsvSource({
    "DIALLER, open, shm",
    "DIALLER, secret, tcp",
    "DIALLER, tls, tcp",
    "LISTENER, open, tcp",
    "LISTENER, secret, shm",
    "LISTENER, tls, shm",
    "LISTENER, tls, tcp"
  })
  void everyDtypeTravelsBothWays(PythonIs role, String security, String provider) throws Exception {
    secure(security);
    use(provider);
    play(
        "dtypes",
        role,
        channel -> {
          assertThat(channel.info().peer().isAuthenticated()).isEqualTo(!security.equals("open"));
          assertThat(channel.info().provider()).isEqualTo(provider);
          for (DType dtype : DType.values()) {
            for (int rows : new int[] {0, 3, 20_001}) {
              try (TensorMessage ours = patterned(dtype, rows)) {
                channel.lend(ours);
                assertSame(ours, next(channel));
                assertSame(ours, next(channel));
              }
            }
          }
        });
  }

  @Test
  void nestedStateHasPlainNamesAndKeepsItsStructureAndTiesWhenSentOn() throws Exception {
    play(
        "nested",
        PythonIs.DIALLER,
        channel -> {
          TensorMessage state = next(channel);
          assertThat(state.tensors().keySet())
              .containsExactly("model.embed", "model.head", "optimizer.state.0.exp_avg");
          state.tensor("model.embed").floats().put(0, 5);
          assertThat(state.tensor("model.head").floats().get(0)).isEqualTo(5);
          channel.send(state);
        });
  }

  @Test
  void anyLayoutArrivesWithItsValues() throws Exception {
    play(
        "layouts",
        PythonIs.DIALLER,
        channel -> {
          try (TensorMessage message = next(channel)) {
            for (String name : List.of("transposed", "big-endian", "strided")) {
              assertThat(message.tensor(name).shape()).containsExactly(2, 3);
              assertThat(message.tensor(name).floats())
                  .isEqualTo(FloatBuffer.wrap(new float[] {1, 2, 3, 4, 5, 6}));
            }
            Tensor scalar = message.tensor("0-d");
            assertThat(scalar.spec()).hasToString("BF16[]");
            assertThat(scalar.shorts()).isEqualTo(ShortBuffer.wrap(new short[] {0x3f80}));
          }
        });
  }

  @ParameterizedTest
  @CsvSource({"DIALLER, shm", "LISTENER, tcp"})
  void theSmallestSizesCarryManyTensors(PythonIs role, String provider) throws Exception {
    use(provider);
    override("max-frame-size = 2KiB, control-depth = 4, chunk-depth = 1, chunk-size = 4KiB");
    play(
        "echo",
        role,
        channel -> {
          TensorMessage.Builder builder = TensorMessage.builder().metadata("ключ", "värde");
          for (int i = 0; i < 1000; i++) {
            builder.add("层 " + i, pattern(DType.I16, i % 50));
          }
          try (TensorMessage ours = builder.build()) {
            assertEchoes(channel, ours);
          }
        });
  }

  @ParameterizedTest
  @EnumSource
  void aJvmWithLanesUsesOnlyTheBootstrap(PythonIs role) throws Exception {
    use("tcp");
    try (BlockingTensorferry withLanes =
            BlockingTensorferry.create(
                ConfigFactory.parseString(PATIENT + ", tensorferry.tcp.nics = 3"));
        TensorMessage ours = patterned(DType.U8, MIB)) {
      play(withLanes, "echo", role, channel -> assertEchoes(channel, ours));
    }
  }

  @ParameterizedTest
  @EnumSource
  void pythonMapsWhatAJvmGivesOrSealsAndCopiesWhatItLends(PythonIs role) throws Exception {
    play(
        "takes",
        role,
        channel -> {
          channel.send(filled(MIB, 1));
          try (TensorMessage sealed = filled(MIB, 2)) {
            sealed.seal();
            channel.lend(sealed);
          }
          try (TensorMessage lent = filled(20 * MIB, 3)) {
            channel.lend(lent);
            fill(lent.tensor("x"), 4);
            channel.lend(lent);
            fill(lent.tensor("x"), 0);
          }
          for (int i = 0; i < 20; i++) {
            channel.send(filled(MIB, 9));
            next(channel).close();
          }
          TensorMessage back = next(channel);
          assertFilled(back.tensor("given"), 5);
          assertFilled(back.tensor("sealed"), 2);
          channel.send(back);
        });
  }

  @Test
  void aJvmMapsWhatPythonSendsAndKeepsItAfterItsDeath() throws Exception {
    try (PythonPeer python = new PythonPeer("gives", "listen", List.of())) {
      BlockingChannel channel = ferry.connect(Endpoint.parse(python.nextLine()), settings);
      for (int i = 0; i < 3; i++) {
        channel.send(next(channel));
      }
      try (TensorMessage given = next(channel);
          TensorMessage sealed = next(channel);
          TensorMessage plain = next(channel)) {
        for (int i = 0; i < 20; i++) {
          try (TensorMessage request = next(channel)) {
            channel.send(Requests.reply(request, floats(0)));
          }
        }
        next(channel).close();
        assertThatThrownBy(() -> channel.receive(PATIENCE))
            .isInstanceOf(ChannelClosedException.class);

        List<Tensor> kept = List.of(given.tensor("x"), sealed.tensor("x"), plain.tensor("x"));
        assertThat(kept).extracting(Tensor::isWritable).containsExactly(true, false, true);
        for (int i = 0; i < kept.size(); i++) {
          assertFilled(kept.get(i), i + 1);
        }
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"DIALLER, shm", "LISTENER, tcp"})
  void checksumsAgreeAtEverySize(PythonIs role, String provider) throws Exception {
    PythonPeer.assumeInstalled("crc32c");
    use(provider);
    settings = settings.withChecksums(true);
    play(
        "echo",
        role,
        channel -> {
          for (int rows : new int[] {3, 20_001, 3 * MIB}) {
            try (TensorMessage ours = patterned(DType.U8, rows)) {
              channel.lend(ours);
              assertSame(ours, next(channel));
            }
          }
        });
  }

  @ParameterizedTest
  @CsvSource({"DIALLER, tcp", "LISTENER, shm"})
  void eitherEndAsksAndReplies(PythonIs role, String provider) throws Exception {
    use(provider);
    play(
        "requests",
        role,
        channel -> {
          try (TensorMessage reply = channel.ask(floats(21), PATIENCE)) {
            assertThat(reply.tensor("x").floats().get(0)).isEqualTo(42);
          }
          assertThatExceptionOfType(RequestFailedException.class)
              .isThrownBy(() -> channel.ask(floats(0), PATIENCE))
              .withMessageContaining("Python says no")
              .returns(Code.INVALID, RequestFailedException::code);

          try (TensorMessage first = next(channel);
              TensorMessage second = next(channel)) {
            channel.send(Requests.fail(second, Code.OVERLOADED, "Java says no"));
            channel.send(Requests.reply(first, floats(2 * first.tensor("x").floats().get(0))));
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void aFullBudgetStopsEitherSender(String provider) throws Exception {
    use(provider);
    settings = settings.withBudget(5 * MIB / 2);
    pythonSettings.add("budget=" + 5 * MIB / 2);
    play(
        "back_pressure",
        PythonIs.DIALLER,
        channel -> {
          try (TensorMessage first = next(channel);
              TensorMessage second = next(channel);
              TensorMessage afterTheStall = next(channel)) {
            assertThat(List.of(first, second, afterTheStall))
                .extracting(message -> message.metadata().get("n"))
                .containsExactly("0", "1", "stalled");
          }

          try (TensorMessage large = patterned(DType.U8, MIB / 4)) {
            // Python's ask keeps it from receiving, until it has its reply.
            TensorMessage waiting = next(channel);
            channel.lend(large, Send::confirmDelivery);
            channel.lend(large, Send::confirmDelivery);
            assertThatThrownBy(
                    () ->
                        channel.lend(
                            large, send -> send.confirmDelivery().within(Duration.ofMillis(200))))
                .isInstanceOf(TransferFailedException.class);
            channel.send(Requests.reply(waiting, floats(0)));
            waiting.close();
            assertThat(channel.lend(large, Send::confirmDelivery)).isEqualTo(Outcome.DELIVERED);
          }
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void eitherEndDeclinesAndTheChannelGoesOn(String provider) throws Exception {
    use(provider);
    settings = settings.withReceiveMode(ReceiveMode.OFFERS);
    pythonSettings.add("max_message_size=100");
    play(
        "declines",
        PythonIs.DIALLER,
        channel -> {
          for (int i = 0; i < 2; i++) {
            Rig.await(channel.async().nextOffer()).orElseThrow().decline("not today");
          }
          assertThatExceptionOfType(TransferFailedException.class)
              .isThrownBy(() -> channel.send(patterned(DType.U8, 26)))
              .returns(Outcome.DECLINED, TransferFailedException::outcome);
          channel.send(patterned(DType.U8, 25));
          assertThat(channel.receive(PATIENCE)).isEmpty();
          assertThatThrownBy(channel::close).hasMessageContaining("undelivered sends: 1");
        });
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void aCrashIsAFailureThatComesAfterItsMessages(String provider) throws Exception {
    use(provider);
    try (PythonPeer python = new PythonPeer("crash", "listen", List.of())) {
      BlockingChannel channel = ferry.connect(Endpoint.parse(python.nextLine()), settings);
      for (int size : new int[] {MIB, 1}) {
        try (TensorMessage message = next(channel)) {
          assertThat(message.tensor("x").shape()).containsExactly(size);
        }
      }
      assertThatExceptionOfType(ChannelClosedException.class)
          .isThrownBy(() -> channel.receive(PATIENCE))
          .withMessageContaining("the Python program failed with SystemExit")
          .returns(CloseReason.Kind.PEER_LOST, failure -> failure.reason().kind());
    }
  }

  @ParameterizedTest
  @CsvSource({
    "secret, secret=wrong, UNAUTHENTICATED",
    "secret, name=none, UNAUTHENTICATED",
    "open, secret=unexpected, UNAUTHENTICATED",
    "tls, name=plain, UNAUTHENTICATED",
    "providers = [shm], providers=tcp, INCOMPATIBLE"
  })
  void aMismatchFailsWithItsKindInEitherRole(String jvm, String python, CloseReason.Kind kind)
      throws Exception {
    if (jvm.contains("=")) {
      override(jvm);
    } else {
      secure(jvm);
    }
    try (PythonPeer listener = new PythonPeer("echo", "listen", List.of(python))) {
      Endpoint endpoint = Endpoint.parse(listener.nextLine());
      assertThatExceptionOfType(ChannelClosedException.class)
          .isThrownBy(() -> ferry.connect(endpoint, settings))
          .returns(kind, failure -> failure.reason().kind());
    }
    try (BlockingListener listener = ferry.listen(Endpoint.parse(":0"), settings);
        PythonPeer dialler =
            new PythonPeer("echo", listener.endpoint().toString(), List.of(python))) {
      if (kind == CloseReason.Kind.INCOMPATIBLE) {
        assertThatThrownBy(listener::accept).isInstanceOf(ChannelClosedException.class);
      }
      assertThat(dialler.nextLine()).startsWith(kind + ": ");
    }
  }

  /** On tcp, the full socket leaves only Python's keep-alive probes to speak for it. */
  @Test
  void holdingTheGilInTheMiddleOfLargeTransfersLosesNothing() throws Exception {
    override("providers = [tcp], peer-timeout = 1s");
    play(
        "holds_the_gil",
        PythonIs.DIALLER,
        channel -> {
          for (int i = 0; i < 8; i++) {
            Tensor large = ferry.pool().allocate(DType.U8, 16 * MIB);
            var unused = channel.async().send(TensorMessage.of("x", large));
          }
          try (TensorMessage theirs = next(channel)) {
            assertThat(theirs.tensor("x").byteSize()).isEqualTo(64 * MIB);
          }
        });
  }

  private void play(String scenario, PythonIs role, Half half) throws Exception {
    play(ferry, scenario, role, half);
  }

  private void play(BlockingTensorferry jvm, String scenario, PythonIs role, Half half)
      throws Exception {
    boolean dials = role == PythonIs.DIALLER;
    try (BlockingListener listener = jvm.listen(Endpoint.parse(":0"), settings);
        PythonPeer python =
            new PythonPeer(
                scenario, dials ? listener.endpoint().toString() : "listen", pythonSettings)) {
      try (BlockingChannel channel =
          dials
              ? listener.accept(listener.nextRequest(PATIENCE))
              : jvm.connect(Endpoint.parse(python.nextLine()), settings)) {
        half.play(channel);
        if (dials) { // The dialler closes.
          assertThat(channel.receive(PATIENCE)).isEmpty();
        }
      }
      python.assertSucceeds();
    }
  }

  private void use(String provider) {
    settings = settings.withProvider(provider);
  }

  private void override(String config) {
    settings = settings.withOverrides(ConfigFactory.parseString(config));
  }

  private void secure(String security) throws Exception {
    if (security.equals("secret")) {
      Path file = folder.resolve("secret");
      Files.writeString(file, " sécret\r\nin two lines\r\n", StandardCharsets.UTF_16);
      settings = settings.withSecretFile(file);
      pythonSettings.add("secret_file=" + file);
    } else if (security.equals("tls")) {
      Authority authority = Authority.create(folder, "authority");
      Authority.Identity jvm = authority.issue("jvm", Authority.LOOPBACK);
      Authority.Identity python = authority.issue("python", Authority.LOOPBACK);
      settings = settings.withTls(jvm.certificate(), jvm.key(), jvm.trusted());
      Map.of("cert", python.certificate(), "key", python.key(), "ca", python.trusted())
          .forEach((name, file) -> pythonSettings.add("tls_" + name + "=" + file));
    }
  }

  private static TensorMessage next(BlockingChannel channel) throws Exception {
    return channel.receive(PATIENCE).orElseThrow();
  }

  private static void assertEchoes(BlockingChannel channel, TensorMessage ours) throws Exception {
    for (int i = 0; i < 3; i++) {
      channel.lend(ours);
      assertSame(ours, next(channel));
    }
  }

  private static void assertSame(TensorMessage expected, TensorMessage arrived) {
    try (arrived) {
      assertThat(arrived.metadata()).isEqualTo(expected.metadata());
      assertThat(arrived.tensors().keySet()).containsExactlyElementsOf(expected.tensors().keySet());
      expected
          .tensors()
          .forEach(
              (name, tensor) -> {
                assertThat(arrived.tensor(name).spec()).isEqualTo(tensor.spec());
                assertThat(arrived.tensor(name).bytes()).isEqualTo(tensor.bytes());
              });
    }
  }

  private static TensorMessage filled(int size, int value) {
    return TensorMessage.of("x", fill(ferry.pool().allocate(DType.U8, size), value));
  }

  private static Tensor fill(Tensor tensor, int value) {
    tensor.bytes().put(copiesOf(value, tensor));
    return tensor;
  }

  private static void assertFilled(Tensor tensor, int value) {
    assertThat(tensor.bytes()).isEqualTo(ByteBuffer.wrap(copiesOf(value, tensor)));
  }

  private static byte[] copiesOf(int value, Tensor toFill) {
    byte[] bytes = new byte[Math.toIntExact(toFill.byteSize())];
    Arrays.fill(bytes, (byte) value);
    return bytes;
  }

  private static TensorMessage floats(float value) {
    return TensorMessage.of("x", ferry.pool().copyOf(new float[] {value}));
  }

  private static TensorMessage patterned(DType dtype, int rows) {
    return TensorMessage.builder()
        .add("x", pattern(dtype, rows))
        .metadata("dtype", dtype.name())
        .metadata("rows", Integer.toString(rows))
        .build();
  }

  private static Tensor pattern(DType dtype, int rows) {
    Tensor tensor = ferry.pool().allocate(dtype, rows, 4);
    ByteBuffer bytes = tensor.bytes();
    while (bytes.hasRemaining()) {
      bytes.put((byte) (bytes.position() % (dtype == DType.BOOL ? 2 : 251)));
    }
    return tensor;
  }
}
