package io.tensorferry.tests.cli;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Endpoint;
import java.io.File;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** {@code send} and {@code receive} between processes, and what interrupts them. */
class TransferTest {
  @TempDir Path in;
  @TempDir Path out;

  @Test
  void filesArriveByteForByteWhateverStrangersDo() throws Exception {
    Path model = Fixtures.model(in.resolve("a model.safetensors"));
    Path odd = Files.copy(model, in.resolve("@two\033[2J\nlines"));
    try (Command receiver =
        Command.start("receive", "--listen", "0", "--out", out, "--once", "--provider", "shm")) {
      Endpoint address = Endpoint.parse(receiver.awaitListening());
      assertThat(address.host()).isEqualTo("127.0.0.1");
      try (Socket silent = new Socket(address.host(), address.port());
          Socket garbage = new Socket(address.host(), address.port());
          Command mismatched = Command.start("send", model, "--to", address, "--provider", "tcp")) {
        garbage
            .getOutputStream()
            .write("GET / HTTP/1.1\r\n\r\n".getBytes(StandardCharsets.US_ASCII));
        mismatched.failsWith(1, "provider");
        try (Command sender = Command.start("send", model, odd, model, "--to", address)) {
          assertThat(sender.succeeds()).hasLineCount(2).contains("sent @two\\u001b[2J\\u000alines");
          assertThat(sender.errors()).isEmpty();
          assertThat(Files.mismatch(model, out.resolve(model.getFileName()))).isEqualTo(-1);
          assertThat(Files.mismatch(odd, out.resolve(odd.getFileName()))).isEqualTo(-1);
        }
        assertThat(receiver.succeeds()).hasLineCount(3).doesNotContain("\033");
      }
    }
    assertThat(out.toFile().list()).hasSize(2);
  }

  @Test
  void aDifferentFileIsKeptAndBothEndsSayWhy() throws Exception {
    Path model = Fixtures.model(in.resolve("m"));
    byte[] other = Files.readAllBytes(model);
    other[other.length / 2]++;
    Files.write(out.resolve("m"), other);
    try (Command receiver = Command.start(receiveOnce());
        Command sender = Command.start("send", model, "--to", receiver.awaitListening())) {
      sender.failsWith(1, "--overwrite");
      receiver.failsWith(1, "--overwrite");
    }
    assertThat(Arrays.equals(Files.readAllBytes(out.resolve("m")), other)).isTrue();
  }

  @Test
  void aWriteThatFailsLeavesNothing() throws Exception {
    try (Command receiver =
            Command.start(Command.through("ulimit -f 6000 && exec \"$@\"", receiveOnce()));
        Command sender =
            Command.start(
                "send",
                Fixtures.huge(in.resolve("m")),
                "--to",
                receiver.awaitListening(),
                "--provider",
                "tcp")) {
      sender.failsWith(1, "cannot store m: File too large");
      receiver.failsWith(1, "cannot store m: File too large");
    }
    assertThat(out).isEmptyDirectory();
  }

  @Test
  void aNameThatTheReceiversLocaleCannotSpellFailsClearly() throws Exception {
    Fixtures.model(in.resolve("m"));
    ProcessBuilder ascii = receiveOnce();
    ascii.environment().put("LC_ALL", "C");
    // The shell spells the name, since this JVM's locale may not.
    String rename = "mv m $'\\303\\251' && \"$@\" $'\\303\\251'; status=$?; rm ./*; exit $status";
    try (Command receiver = Command.start(ascii);
        Command sender =
            Command.start(
                Command.through(rename, Command.builder("send", "--to", receiver.awaitListening()))
                    .directory(in.toFile()))) {
      sender.failsWith(1, "é", "LC_ALL=C.UTF-8");
    }
    assertThat(out).isEmptyDirectory();
  }

  @ParameterizedTest
  @ValueSource(strings = {"shm", "tcp"})
  void aKilledSenderLeavesOnlyWhatIsHidden(String provider) throws Exception {
    try (Command receiver = Command.start(receiveOnce());
        Command sender = sendHuge(receiver, provider)) {
      sender.process.destroyForcibly();
      receiver.failsWith(1, "m was not stored");
    }
    assertThat(out.toFile().listFiles()).singleElement().matches(File::isHidden);
  }

  @Test
  void aKilledReceiverFailsTheSenderAndTheNextOneClearsUpAfterAWeek() throws Exception {
    try (Command receiver = Command.start(receiveOnce());
        Command sender = sendHuge(receiver, "shm")) {
      receiver.process.destroyForcibly();
      sender.failsWith(1, "channel with receive@");
    }
    assertThat(out.toFile().listFiles())
        .singleElement()
        .matches(File::isHidden)
        .matches(left -> left.setLastModified(0));
    try (Command next = Command.start(receiveOnce())) {
      next.awaitListening();
      assertThat(out).isEmptyDirectory();
    }
  }

  @Test
  void anInterruptedReceiverLeavesOnlyWhatIsHidden() throws Exception {
    try (Command receiver = Command.start(receiveOnce());
        Command sender = sendHuge(receiver, "tcp")) {
      // SIGTERM takes the path of Ctrl-C, which a background job's children ignore.
      receiver.process.destroy();
      sender.failsWith(1, "channel with receive@");
      assertThat(receiver.awaitExit()).isNotZero();
    }
    assertThat(out.toFile().listFiles()).singleElement().matches(File::isHidden);
  }

  @Test
  void aReceiverThatFailsStopsNoOther(@TempDir Path other) throws Exception {
    Path model = Fixtures.model(in.resolve("m"));
    Files.writeString(other.resolve("m"), "different");
    try (Command good = Command.start("receive", "--listen", ":0", "--out", out);
        Command refusing = Command.start("receive", "--listen", ":0", "--out", other)) {
      String first = refusing.awaitListening();
      String second = good.awaitListening();
      Object[] send = {"send", model, "--to", first, "--to", second, "--to", second};
      try (Command sender = Command.start(send)) {
        sender.failsWith(1, first + ": ", "--overwrite");
        assertThat(sender.output()).hasLineCount(1).startsWith(second + ": sent m");
      }
      Files.delete(other.resolve("m"));
      try (Command sender = Command.start(send)) {
        assertThat(sender.succeeds()).contains(first + ": sent m", second + ": skipped m");
      }
    }
    assertThat(Files.mismatch(model, out.resolve("m"))).isEqualTo(-1);
    assertThat(Files.mismatch(model, other.resolve("m"))).isEqualTo(-1);
  }

  private ProcessBuilder receiveOnce() {
    return Command.builder("receive", "--listen", "127.0.0.1:0", "--out", out, "--once");
  }

  private Command sendHuge(Command receiver, String provider) throws Exception {
    Command sender =
        Command.start(
            "send",
            Fixtures.huge(in.resolve("m")),
            "--to",
            receiver.awaitListening(),
            "--provider",
            provider);
    Fixtures.awaitTransfer(out, sender);
    return sender;
  }
}
