package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.direct.BlockingChannel;
import io.tensorferry.actors.direct.BlockingListener;
import io.tensorferry.actors.direct.BlockingTensorferry;
import io.tensorferry.cli.Main;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.channels.SocketChannel;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;

/** Off Linux, and where JNA cannot load its own library, tensors go by {@code tcp}. */
class WithoutNativeCallsTest {
  @TempDir Path directory;

  enum Host {
    NO_JNA("-Djna.nosys=true", "-Djna.noclasspath=true"),
    MACOS("-Dpretended.os=Mac OS X"),
    WINDOWS("-Dpretended.os=Windows 11");

    private final List<String> options;

    Host(String... options) {
      this.options = List.of(options);
    }

    String cause() {
      return this == NO_JNA && OS.LINUX.isCurrentOs()
          ? "shm needs JNA's native library"
          : "shm needs 64-bit Linux";
    }

    Command start(Class<?> main, Object... arguments) throws IOException {
      ProcessBuilder builder = Command.builder(arguments);
      List<String> command = builder.command();
      int mainIndex = command.indexOf(Main.class.getName());
      command.set(mainIndex, main.getName());
      command.add(mainIndex, Pretender.class.getName());
      command.addAll(1, options);
      return Command.start(builder);
    }
  }

  @ParameterizedTest
  @EnumSource
  void theLibraryFallsBackWithAPeerThatHasEveryProvider(Host host) throws Exception {
    Path model = Fixtures.model(directory.resolve("model"));
    try (BlockingTensorferry ferry = BlockingTensorferry.create();
        Command peer = host.start(Echo.class, directory.resolve("copy"))) {
      try (BlockingChannel channel = ferry.connect(Endpoint.parse(peer.awaitListening()));
          TensorMessage sent = Safetensors.map(model)) {
        channel.lend(sent);
        try (TensorMessage back = channel.receive().orElseThrow()) {
          assertThat(back.tensors()).containsOnlyKeys(sent.tensors().keySet());
          sent.tensors()
              .forEach(
                  (name, tensor) ->
                      assertThat(back.tensor(name).bytes()).isEqualTo(tensor.bytes()));
        }
        assertThat(channel.receive()).isEmpty();
        assertThat(peer.succeeds()).contains("provider tcp", host.cause());
      }
    }
  }

  @ParameterizedTest
  @EnumSource
  void theCommandFallsBack(Host host) throws Exception {
    Path model = Fixtures.model(directory.resolve("model"));
    Path out = directory.resolve("out");
    try (Command receive =
            host.start(Main.class, "receive", "--listen", "127.0.0.1:0", "--out", out, "--once");
        Command send = host.start(Main.class, "send", model, "--to", receive.awaitListening())) {
      send.succeeds();
      receive.succeeds();
      assertThat(send.errors() + receive.errors()).isEmpty();
      assertThat(out.resolve("model")).hasSameBinaryContentAs(model);
    }
  }

  @ParameterizedTest
  @EnumSource
  void theDoctorFindsThatTcpWorks(Host host) throws Exception {
    try (Command doctor = host.start(Main.class, "doctor")) {
      assertThat(doctor.succeeds()).contains(host.cause());
      assertThat(doctor.errors()).isEmpty();
    }
  }

  @ParameterizedTest
  @CsvSource({"ro, is not writable", "noexec, is mounted noexec"})
  void anUnfitTemporaryFolderIsPassedOverOrElseNamed(String mount, String fault) throws Exception {
    try (Command free = doctorWith(mount, "-Djava.io.tmpdir=" + directory);
        Command bound = doctorWith(mount, "-Djna.tmpdir=" + directory)) {
      assertThat(free.succeeds()).contains("shm: works");
      assertThat(bound.succeeds())
          .contains(directory + " " + fault, "set -Djna.tmpdir")
          .doesNotContain("install ROCm");
      assertThat(free.errors() + bound.errors()).isEmpty();
    }
  }

  /** The mount, which is also the user's cache, exists only for that process. */
  private Command doctorWith(String mount, String option) throws Exception {
    String script =
        "exec unshare --map-root-user --mount sh -c 'mount -t tmpfs -o %s none \"$0\" && XDG_CACHE_HOME=\"$0\" exec \"$@\"' '%s' \"$@\""
            .formatted(mount, directory);
    Command.assumeWorks("a mount namespace", script);
    ProcessBuilder builder = Command.builder("doctor");
    builder.command().add(1, option);
    return Command.start(Command.through(script, builder));
  }

  /** Runs another main class. The JDK's own sockets must see the true name, and so come first. */
  static final class Pretender {
    public static void main(String[] arguments) throws Exception {
      SocketChannel.open().close();
      System.setProperty(
          "os.name", System.getProperty("pretended.os", System.getProperty("os.name")));
      Class.forName(arguments[0])
          .getMethod("main", String[].class)
          .invoke(null, (Object) Arrays.copyOfRange(arguments, 1, arguments.length));
    }
  }

  /** Sends one message back, by way of a mapped file. */
  static final class Echo {
    public static void main(String[] arguments) throws IOException, InterruptedException {
      Path file = Path.of(arguments[0]);
      try (BlockingTensorferry ferry = BlockingTensorferry.create();
          BlockingListener listener = ferry.listen(Endpoint.parse("127.0.0.1:0"))) {
        System.out.println("listening on " + listener.endpoint());
        try (BlockingChannel channel = listener.accept();
            TensorMessage message = channel.receive().orElseThrow()) {
          Safetensors.write(file, message);
          channel.send(Safetensors.map(file));
          System.out.println("provider " + channel.info().provider());
          System.out.println(channel.info().skippedProviders());
        }
      }
    }
  }
}
