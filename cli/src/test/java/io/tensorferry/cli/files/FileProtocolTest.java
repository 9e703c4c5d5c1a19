package io.tensorferry.cli.files;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import akka.actor.typed.ActorRef;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Listener;
import io.tensorferry.cli.support.CommandRuntime;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardWatchEventKinds;
import java.nio.file.WatchKey;
import java.nio.file.WatchService;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/**
 * A sender written from docs/contributing/file-protocol.md, in literals: a change to the wire fails
 * here.
 */
class FileProtocolTest {
  private static final byte[] MODEL = Models.of("one");
  private static final String FILE = "type=file name=m format=safetensors size=" + MODEL.length;
  private static final String SHA256_OF_ABC =
      "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  private static CommandRuntime runtime;

  @TempDir Path out;
  private FileServer server;
  private Endpoint endpoint;

  @BeforeAll
  static void start() {
    runtime = CommandRuntime.start("test");
  }

  @AfterAll
  static void stop() {
    runtime.close();
    assertThat(runtime.ferry().pool().bytesInUse()).isZero();
  }

  @BeforeEach
  void listen() {
    server = new FileServer(runtime, OutputDirectory.open(out, false, false), true);
    endpoint = server.listen(Endpoint.parse(":0"), runtime.ferry().settings());
  }

  @Test
  void aLaterReleasesSenderIsServedInVersionOne() throws InterruptedException {
    try (ProtocolChannel receiver = connect("3,1")) {
      assertThat(receiver.expect("welcome")).containsEntry("version", "1");
      receiver.send(message(FILE + " later=key").build());
      receiver.expect("ready");
      sendModel(receiver, 0);
      receiver.send(message("type=end").build());
      assertThat(receiver.expect("stored")).containsEntry("existed", "false");
      assertThat(out.resolve("m")).hasBinaryContent(MODEL);
      receiver.send(message("type=done").build());
    }
    assertThat(server.awaitEnd()).isTrue();
  }

  @Test
  void sendersOverlapAndOnceWaitsForThoseThatHaveBegun() throws InterruptedException {
    try (ProtocolChannel slow = announce(FILE.replace("name=m", "name=slow"))) {
      slow.expect("ready");
      try (ProtocolChannel quick = announce(FILE)) {
        quick.expect("ready");
        finish(quick);
      }
      finish(slow);
    }
    assertThat(server.awaitEnd()).isTrue();
    assertThat(out.toFile().list()).containsExactlyInAnyOrder("m", "slow");
  }

  @Test
  void aFileThatIsThereIsSkippedByItsDigestWithNoData() throws Exception {
    Files.writeString(Files.createDirectory(out.resolve("d")).resolve("c"), "abc");
    try (ProtocolChannel receiver =
        announce("type=file name=d/c format=companion size=3 digests=later,sha256")) {
      assertThat(receiver.expect("compare")).containsEntry("algorithm", "sha256");
      receiver.send(message("type=digest value=" + SHA256_OF_ABC).build());
      assertThat(receiver.expect("stored")).containsEntry("existed", "true");
      receiver.send(message("type=done").build());
    }
    assertThat(server.awaitEnd()).isTrue();
  }

  @Test
  void theSameNameAndSizeAreNotEnough() throws Exception {
    Files.writeString(out.resolve("c"), "abd");
    try (ProtocolChannel receiver =
        announce("type=file name=c format=companion size=3 digests=sha256")) {
      receiver.expect("compare");
      receiver.send(message("type=digest value=" + SHA256_OF_ABC).build());
      assertThatThrownBy(receiver::receiveFields).hasMessageContaining("--overwrite");
    }
    assertThat(server.awaitEnd()).isFalse();
    assertThat(out.resolve("c")).hasContent("abd");
  }

  @Test
  void aSenderWithNoKnownDigestIsAskedForTheBytes() throws Exception {
    Files.write(out.resolve("m"), MODEL);
    try (ProtocolChannel receiver = announce(FILE + " digests=later")) {
      receiver.expect("ready");
      finish(receiver);
    }
    assertThat(server.awaitEnd()).isTrue();
  }

  @ParameterizedTest
  @CsvSource({"npy, NPY", "npz, NPZ"})
  void aFileMustHaveTheFormatThatWasAnnounced(String format, String needed)
      throws InterruptedException {
    ProtocolChannel receiver = announce(FILE.replace("safetensors", format));
    receiver.expect("ready");
    sendModel(receiver, 0);
    receiver.send(message("type=end").build());
    assertRefused(receiver, "cannot store m: a safetensors file, where the format " + needed);
  }

  @Test
  void aFolderShowsOnlyOnceItIsCommitted() throws InterruptedException {
    try (ProtocolChannel receiver =
        list("d", "kind=folder name=d", "kind=file name=d/m size=" + MODEL.length)) {
      receiver.expect("accepted");
      receiver.send(message(FILE.replace("name=m", "name=d/m")).build());
      assertThat(receiver.expect("ready")).containsEntry("offset", "0");
      sendModel(receiver, 0);
      receiver.send(message("type=end").build());
      receiver.expect("stored");
      assertThat(out.resolve("d")).doesNotExist();
      receiver.send(message("type=commit").build());
      receiver.expect("committed");
      assertThat(out.resolve("d/m")).hasBinaryContent(MODEL);
      receiver.send(message("type=done").build());
    }
    assertThat(server.awaitEnd()).isTrue();
    assertThat(out.toFile().list()).containsExactly("d");
  }

  @Test
  void aGroupGoesInRoundsAndIsAnsweredPacked() throws Exception {
    Files.writeString(out.resolve("c"), "abc");
    try (ProtocolChannel receiver = connect("2")) {
      assertThat(receiver.expect("welcome")).containsEntry("group", "4096");
      receiver.send(
          packed(
              "type|file|name|c|format|companion|size|3|digests|sha256|more|true||"
                  + "type|file|name|m|format|safetensors|size|"
                  + MODEL.length
                  + "||"));
      receiver.expect("compare");
      receiver.expect("ready");
      receiver.send(message("type=digest value=" + SHA256_OF_ABC).build());
      receiver.send(
          message("type=packed")
              .metadata(
                  "messages",
                  ("type|data|offset|0|length|" + MODEL.length + "||type|end||").replace('|', '\0'))
              .add("bytes", runtime.ferry().pool().copyOf(MODEL))
              .build());
      assertThat(receiver.expect("stored")).containsEntry("existed", "true");
      assertThat(receiver.expect("stored")).containsEntry("existed", "false");
      assertThat(out.resolve("m")).hasBinaryContent(MODEL);
      receiver.send(packed("type|done||"));
    }
    assertThat(server.awaitEnd()).isTrue();
  }

  @ParameterizedTest
  @CsvSource({
    "1, type|file|name, cut short",
    "4097, '', over 4096 files",
    "1, type|packed||, `packed` came in place of `file`"
  })
  void aBadGroupIsRefused(int files, String rest, String problem) throws InterruptedException {
    ProtocolChannel receiver = connect("2");
    receiver.expect("welcome");
    receiver.send(
        packed("type|file|name|c|format|companion|size|3|more|true||".repeat(files) + rest));
    assertRefused(receiver, problem);
  }

  @Test
  void aDamagedFileInAGroupFailsTheFolder() throws InterruptedException {
    String size = " size=" + MODEL.length;
    try (ProtocolChannel receiver =
        list("d", "kind=folder name=d", "kind=file name=d/a" + size, "kind=file name=d/b" + size)) {
      receiver.expect("accepted");
      receiver.send(message("type=file name=d/a format=safetensors more=true" + size).build());
      receiver.send(message("type=file name=d/b format=npy" + size).build());
      receiver.expect("ready");
      receiver.expect("ready");
      for (int i = 0; i < 2; i++) {
        sendModel(receiver, 0);
        receiver.send(message("type=end").build());
      }
      assertThatThrownBy(receiver::receiveFields).hasMessageContaining("cannot store d/b");
    }
    assertThat(server.awaitEnd()).isFalse();
    assertThat(out.resolve("d")).doesNotExist();
  }

  @Test
  void aReceiverThatRunsOnDeletesWhatHasExpired() throws Exception {
    OutputDirectory output = OutputDirectory.open(out, false, false);
    Path left;
    try (Staging staging = Staging.open(out.toRealPath(), "d")) {
      left = staging.path();
      Files.createFile(left.resolve("some.part"));
    }
    Files.setLastModifiedTime(left, FileTime.fromMillis(0));
    try (WatchService deletions = out.getFileSystem().newWatchService();
        CommandRuntime own = CommandRuntime.start("sweeping")) {
      out.register(deletions, StandardWatchEventKinds.ENTRY_DELETE);
      new FileServer(own, output, false, Duration.ofMillis(100))
          .listen(Endpoint.parse(":0"), own.ferry().settings());
      while (Files.exists(left)) {
        WatchKey key = deletions.take();
        key.pollEvents();
        key.reset();
      }
    }
    assertThat(out).isEmptyDirectory();
  }

  @ParameterizedTest
  @CsvSource({
    "d, kind=file name=d/../../x, not a plain relative path",
    "d, kind=file name=other, outside its folder",
    "d, kind=file name=d/unlisted/x, outside its folder",
    "d, kind=folder name=d, listed twice",
    "d, kind=folder name=d/.GIT, .git is never stored",
    "d, kind=link name=d/x, of the kind `link`",
    "..,  kind=file name=x, not a plain relative path",
    ".ssh, kind=file name=.ssh/authorized_keys, a hidden .ssh"
  })
  void aFolderStaysInItsPlace(String folder, String entry, String problem)
      throws InterruptedException {
    assertRefused(list(folder, "kind=folder name=" + folder, entry), problem);
  }

  @Test
  void aReceiverThatDeletesRejectsASenderOfSingleFiles() {
    endpoint =
        new FileServer(runtime, OutputDirectory.open(out, true, true), true)
            .listen(Endpoint.parse(":0"), runtime.ferry().settings());
    try (ProtocolChannel receiver = connect("1")) {
      assertThatThrownBy(receiver::receiveFields).hasMessageContaining("too old");
    }
  }

  @ParameterizedTest
  @CsvSource({"d/.gitattributes, the hidden d/.gitattributes", "d/empty/, the empty d/empty"})
  void aReceiverOfVersionOneGetsNothingUnlessItCanStoreAll(
      String name, String problem, @TempDir Path in) throws Exception {
    Path folder = openFolder(in);
    Path odd =
        name.endsWith("/")
            ? Files.createDirectory(in.resolve(name))
            : Files.createFile(in.resolve(name));
    assertThatThrownBy(() -> sendInVersionOne(folder)).hasMessageContainingAll("too old", problem);
    assertThat(out).isEmptyDirectory();
    Files.delete(odd);
    sendInVersionOne(folder);
    assertThat(out.resolve("d/m")).hasBinaryContent(MODEL);
  }

  @ParameterizedTest
  @CsvSource({"d/m, rw-------", "d/m, rw-r-----", "d, rwx------"})
  void aReceiverOfVersionOneGetsNothingPrivate(String name, String mode, @TempDir Path in)
      throws Exception {
    Path folder = openFolder(in);
    Files.setPosixFilePermissions(in.resolve(name), PosixFilePermissions.fromString(mode));
    assertThatThrownBy(() -> sendInVersionOne(folder))
        .hasMessageContaining("too old to keep " + name + " private");
    assertThat(out).isEmptyDirectory();
  }

  @Test
  void anUnknownVersionIsRejected() {
    try (ProtocolChannel receiver = connect("3")) {
      assertThatThrownBy(receiver::receiveFields).hasMessageContaining("version 1");
    }
  }

  @ParameterizedTest
  @CsvSource({
    "type=file name=m format=gguf size=1, format `gguf` is unknown",
    "type=file name=m format=safetensors size=-1, `size` is not a number",
    "type=file format=safetensors size=1, no `name`",
    "type=file name=../\033[2Jb format=npz size=1, ../\\u001b[2Jb: that is not a plain relative"
  })
  void aBadAnnouncementIsRefused(String announcement, String problem) throws InterruptedException {
    assertRefused(announce(announcement), problem);
  }

  @ParameterizedTest
  @CsvSource({
    "0, 1, out of order",
    "-1, 0, larger than the rest",
    "1, 0, `end` came in place of `data`"
  })
  void dataThatDoesNotAddUpIsRefused(int sizeError, int offset, String problem)
      throws InterruptedException {
    ProtocolChannel receiver =
        announce("type=file name=m format=safetensors size=" + (MODEL.length + sizeError));
    receiver.expect("ready");
    sendModel(receiver, offset);
    receiver.send(message("type=end").build());
    assertRefused(receiver, problem);
  }

  @Test
  void aServiceThatIsNoReceiverDoesNotHangTheSender() {
    ActorRef<Channel.Event> silent =
        runtime.spawn(Behaviors.receiveMessage(event -> Behaviors.same()));
    try (Listener other =
            runtime.ferry().listen(Endpoint.parse(":0"), silent).toCompletableFuture().join();
        CommandRuntime impatient =
            CommandRuntime.start(
                "impatient",
                ConfigFactory.parseString("tensorferry.channel.handshake-timeout = 5s"))) {
      assertThatThrownBy(
              () ->
                  Sender.connect(
                      impatient, other.endpoint(), runtime.ferry().settings(), state -> {}))
          .hasMessageContaining("does not take files");
    }
  }

  private void assertRefused(ProtocolChannel receiver, String problem) {
    try (receiver) {
      assertThatThrownBy(receiver::receiveFields)
          .hasMessageContainingAll("the receiver failed", problem);
      assertThatThrownBy(receiver::receiveFields)
          .as("the channel's end")
          .hasMessageContaining(problem);
    }
    assertThat(server.awaitEnd()).isFalse();
    assertThat(out).isEmptyDirectory();
  }

  private ProtocolChannel connect(String versions) {
    ChannelSettings settings =
        runtime.ferry().settings().withMetadata(Map.of("tensorferry.files", versions));
    return new ProtocolChannel(
        runtime, "receiver", handler -> runtime.ferry().connect(endpoint, handler, settings));
  }

  private ProtocolChannel announce(String fields) throws InterruptedException {
    ProtocolChannel receiver = connect("1");
    receiver.expect("welcome");
    receiver.send(message(fields).build());
    return receiver;
  }

  /** Everybody may read it, whatever the umask. */
  private static Path openFolder(Path in) throws IOException {
    Path folder = Files.createDirectory(in.resolve("d"));
    for (Path path : List.of(folder, Files.write(folder.resolve("m"), MODEL))) {
      Files.setPosixFilePermissions(path, PosixFilePermissions.fromString("rwxr-xr-x"));
    }
    return folder;
  }

  private void sendInVersionOne(Path folder) throws Exception {
    ActorRef<ConnectionRequest> gatekeeper =
        runtime.spawn(
            Behaviors.receiveMessage(
                request -> {
                  ProtocolChannel peer = new ProtocolChannel(runtime, "sender", request::accept);
                  Callable<Void> serve =
                      () -> {
                        try (peer) {
                          Receiver old =
                              new Receiver(peer, OutputDirectory.open(out, false, false), "1");
                          old.receiveAll(old.awaitFirstOffer());
                          return null;
                        }
                      };
                  new Thread(new FutureTask<>(serve)).start();
                  return Behaviors.same();
                }));
    ChannelSettings settings = runtime.ferry().settings();
    try (Listener listener =
            runtime
                .ferry()
                .listenForRequests(Endpoint.parse(":0"), gatekeeper, settings)
                .toCompletableFuture()
                .join();
        Sender sender = Sender.connect(runtime, listener.endpoint(), settings, state -> {})) {
      sender.send(
          Sources.of(List.of(folder), new Exclusions()),
          new Sender.Options(TensorDevice.host(), false, false, line -> {}));
    }
  }

  private ProtocolChannel list(String folder, String... entries) throws InterruptedException {
    ProtocolChannel receiver = connect("2,1");
    assertThat(receiver.expect("welcome")).containsEntry("version", "2");
    receiver.send(
        message("type=folder whole=true source=s name=" + folder + " entries=" + entries.length)
            .build());
    for (String entry : entries) {
      receiver.send(
          message("type=entry mode=448 " + entry + (entry.contains("size") ? "" : " size=0"))
              .build());
    }
    return receiver;
  }

  private static void finish(ProtocolChannel receiver) throws InterruptedException {
    sendModel(receiver, 0);
    receiver.send(message("type=end").build());
    receiver.expect("stored");
    receiver.send(message("type=done").build());
  }

  private static void sendModel(ProtocolChannel receiver, int offset) throws InterruptedException {
    receiver.send(
        message("type=data offset=" + offset)
            .add("any", runtime.ferry().pool().copyOf(MODEL))
            .build());
  }

  private static TensorMessage packed(String text) {
    return message("type=packed").metadata("messages", text.replace('|', '\0')).build();
  }

  private static TensorMessage.Builder message(String fields) {
    TensorMessage.Builder message = TensorMessage.builder();
    for (String field : fields.split(" ")) {
      message.metadata(field.split("=")[0], field.split("=")[1]);
    }
    return message;
  }
}
