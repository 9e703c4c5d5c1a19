package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.tests.channel.Authority;
import io.tensorferry.tests.channel.Authority.Identity;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The command's options for a secret and TLS. */
class AuthenticationTest {
  private static final String VARIABLE = "TENSORFERRY_SECRET";
  private static final String SECRET = "open-sesame";

  private static final int NOBODY = 65534;

  @TempDir Path in;
  @TempDir Path out;

  @Test
  void aSecretComesFromTheEnvironmentOrAPipeAndIsNeverShown() throws Exception {
    Path model = Fixtures.model(in.resolve("model.safetensors"));
    ProcessBuilder receive =
        Command.through(
            "exec \"$@\" --secret-file <(echo " + SECRET + ")",
            Command.builder("receive", "--listen", ":0", "--out", out, "--once", "--verbose"));
    try (Command receiver = startWithSecret("the file counts, not this", receive)) {
      ProcessBuilder send = Command.builder("send", model, "--to", receiver.awaitListening());
      try (Command wrong = startWithSecret(SECRET + "!", send)) {
        wrong.failsWith(1, "secret is wrong");
        assertThat(wrong.errors()).doesNotContain(SECRET);
      }
      try (Command right = startWithSecret(SECRET, send)) {
        right.succeeds();
      }
      assertThat(receiver.succeeds() + receiver.errors())
          .contains("Refused 127.0.0.1")
          .doesNotContain(SECRET);
    }
    assertThat(out.resolve("model.safetensors")).hasSameBinaryContentAs(model);
  }

  @Test
  void aFileCrossesTlsWhileItsKeysAreRenewed() throws Exception {
    Path model = Fixtures.model(in.resolve("model.safetensors"));
    Authority authority = Authority.create(in, "root");
    ProcessBuilder receive =
        Command.builder(
            "receive", "--listen", ":0", "--out", out, "--once", "--tls-peer-names", "a,sender");
    try (Command receiver = startWithTls(authority.issue("in", Authority.LOOPBACK), receive);
        Command sender =
            startWithTls(
                authority.issue("out", "DNS:sender"),
                Command.builder(
                    "send", model, "--to", receiver.awaitListening(), "--provider", "tcp"))) {
      sender.succeeds();
      receiver.succeeds();
    }
    assertThat(out.resolve("model.safetensors")).hasSameBinaryContentAs(model);
  }

  @Test
  void anOpenListenerBeyondLoopbackMustBeAskedFor() throws Exception {
    try (Command refused = Command.start("receive", "--listen", "0.0.0.0:0", "--out", out);
        Command told = Command.start("bench", "--listen", "0.0.0.0:0", "--insecure")) {
      refused.failsWith(1, VARIABLE, "--secret-file", "--tls-cert", "--insecure");
      assertThat(told.awaitListening()).startsWith("0.0.0.0:");
    }
  }

  /** Without JNA, the listener reads the kernel's table instead of asking for one socket. */
  @ParameterizedTest
  @ValueSource(strings = {"-Djna.noclasspath=false", "-Djna.noclasspath=true"})
  void anotherUserIsRefusedByName(String option) throws Exception {
    Path model = Fixtures.model(in.resolve("model.safetensors"));
    ProcessBuilder receive =
        Command.builder("receive", "--listen", ":0", "--out", out, "--once", "--verbose");
    receive.command().addAll(1, List.of(option, "-Djna.nosys=true"));
    try (Command receiver = Command.start(receive)) {
      String address = receiver.awaitListening();
      try (Command stranger = startAs(NOBODY, "send", model, "--to", address)) {
        stranger.failsWith(1, "user \"nobody\" (uid 65534)", "--secret-file", "--insecure");
      }
      assertThat(out).isEmptyDirectory();
      try (Command own = Command.start("send", model, "--to", address)) {
        own.succeeds();
      }
      assertThat(receiver.succeeds() + receiver.errors()).contains("Refused 127.0.0.1", "nobody");
    }
  }

  @Test
  @EnabledOnOs(value = OS.LINUX, disabledReason = "only Linux tells a socket's user")
  void aUsersListenerAdmitsThatUserAndRootAlone() throws Exception {
    Files.setPosixFilePermissions(out, PosixFilePermissions.fromString("rwxrwxrwx"));
    try (Command listener = startAs(NOBODY, "receive", "--listen", ":0", "--out", out)) {
      Object[] visit = {"doctor", "--provider", "tcp", "--to", listener.awaitListening()};
      try (Command own = startAs(NOBODY, visit);
          Command root = Command.start(visit);
          Command stranger = startAs(54321, visit)) {
        own.succeeds();
        root.succeeds();
        assertThat(stranger.awaitExit()).isOne();
        assertThat(stranger.output()).contains("runs as uid 54321");
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void aSecretOrInsecureLetsAnotherUserIn(boolean secret) throws Exception {
    Path model = Fixtures.model(in.resolve("model.safetensors"));
    String option =
        secret ? "--secret-file=" + Files.writeString(in.resolve("secret"), SECRET) : "--insecure";
    try (Command receiver =
            Command.start("receive", "--listen", ":0", "--out", out, "--once", option);
        Command sender =
            startAs(NOBODY, "send", model, "--to", receiver.awaitListening(), option)) {
      sender.succeeds();
      receiver.succeeds();
    }
  }

  /** The user keeps root's access to files, since the class path may lie in root's home. */
  private static Command startAs(int user, Object... arguments) throws Exception {
    String become =
        "exec setpriv --reuid=%d --regid=%d --clear-groups --inh-caps=+dac_override --ambient-caps=+dac_override \"$@\""
            .formatted(user, user);
    Command.assumeWorks("root and setpriv", become);
    return Command.start(Command.through(become, Command.builder(arguments)));
  }

  @Test
  void halfASetUpIsWrongUsage() throws Exception {
    try (Command argument = Command.start("bench", "--secret=" + SECRET);
        Command unnamed = Command.start("bench", "--secret-file", "");
        Command noKey = Command.start("bench", "--tls-cert", "a", "--tls-ca", "b");
        Command empty = startWithSecret("", Command.builder("bench"))) {
      argument.failsWith(2, VARIABLE);
      assertThat(argument.errors()).doesNotContain(SECRET);
      unnamed.failsWith(2, "--secret-file is empty");
      noKey.failsWith(2, "--tls-key");
      empty.failsWith(2, VARIABLE + " is empty");
    }
  }

  @Test
  void whatWouldWeakenOrHangTheCheckIsWrongUsage() throws Exception {
    String undecodable = VARIABLE + "=$(printf '\\200\\201') exec \"$@\"";
    try (Command binary = Command.start(Command.through(undecodable, Command.builder("bench")));
        Command nameless = Command.start("bench", "--tls-peer-names", ",");
        Command piped = Command.start("bench", "--secret-file", "/dev/stdin")) {
      binary.failsWith(2, VARIABLE + " is not text");
      nameless.failsWith(2, "--tls-peer-names has an empty name");
      piped.failsWith(2, "--secret-file is a pipe");
    }
  }

  @Test
  void aPipedSecretServesEveryLineOfABench() throws Exception {
    String piped = "exec \"$@\" --secret-file <(echo " + SECRET + ")";
    try (Command server = startWithSecret(SECRET, Command.builder("bench", "--listen", ":0"));
        Command client =
            Command.start(
                Command.through(
                    piped,
                    Command.builder(
                        "bench",
                        "--to=" + server.awaitListening(),
                        "--sizes=64",
                        "--dispatchers=loop",
                        "--seconds=0.01",
                        "--warmup=0",
                        "--json")))) {
      assertThat(client.succeeds()).hasLineCount(2);
    }
  }

  private static Command startWithSecret(String secret, ProcessBuilder builder) throws IOException {
    builder.environment().put(VARIABLE, secret);
    return Command.start(builder);
  }

  /** The JDK renews a key after 128 GiB, and here after 32 KiB. */
  private Command startWithTls(Identity identity, ProcessBuilder builder) throws IOException {
    Path limits = Files.createTempFile(in, "limits", "");
    Files.writeString(limits, "jdk.tls.keyLimits=AES/GCM/NoPadding KeyUpdate 2^15");
    builder.command().add(1, "-Djava.security.properties=" + limits);
    builder
        .command()
        .addAll(
            List.of(
                "--tls-cert=" + identity.certificate(),
                "--tls-key=" + identity.key(),
                "--tls-ca=" + identity.trusted()));
    return Command.start(builder);
  }
}
