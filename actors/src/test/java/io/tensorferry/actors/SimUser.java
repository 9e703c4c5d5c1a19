package io.tensorferry.actors;

import static io.tensorferry.actors.SimPeerMemory.NO_SUCH_FILE;
import static io.tensorferry.actors.SimWorld.check;

import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** The service at one end: it does what a user may, at random, and checks what it was promised. */
final class SimUser {
  /** Where the ends share their pools, most messages are large enough to be handed over. */
  private static final List<Integer> SHARED_SIZES = List.of(0, 60, 5000, 19_000, 19_000, 19_000);

  private static final List<Integer> SIZES = List.of(0, 60, 60, 1500, 5000, 5000, 19_000);

  /** More than one turn copies. */
  private static final int LONG_COPY_BYTES = 300_000;

  /** The key under which an echo has its own number, since its seed is the original's. */
  private static final String ECHO = "echo";

  final SimEnd end;
  final List<Sending> sends = new ArrayList<>();

  /** The ways in which tensors have reached this end with no copy. */
  final Set<String> handOvers = new HashSet<>();

  SimUser peer;

  /** Runs once, right after the next message is lent. */
  Consumer<SimUser> onNextLoan;

  /** Whether what arrives may have been changed on its way. */
  boolean expectsGarbage;

  /** Whether the channel is at work, rather than this user, whose allocations must not fail. */
  boolean idle = true;

  Channel.Closed closed;

  private final SimWorld world;
  private final List<Integer> received = new ArrayList<>();
  private final Set<Object> supplied = new HashSet<>();
  private final List<TensorMessage> kept = new ArrayList<>();
  private final Set<Long> sizesSent = new TreeSet<>();
  private int supplies;
  private int poolAcceptances;
  private int heldMessages;
  private long heldBytes;
  private boolean closing;
  private long hoardsUntilNs;

  /** One send. Its number is its token and, unless it is an echo, the seed of its bytes. */
  static final class Sending {
    Send command;
    TensorMessage lent;
    boolean anySealed;
    boolean withdrawn;
    boolean beforeClose;
    Channel.Answer answer;
  }

  SimUser(SimWorld world, SimEnd end) {
    this.world = world;
    this.end = end;
    end.onEvent = event -> act(() -> react(event));
  }

  void start() {
    if (end.settings.values.receiveMode == ReceiveMode.POSTED) {
      IntStream.rangeClosed(0, world.random.nextInt(3)).forEach(i -> act(this::post));
    }
  }

  void send() {
    boolean fits = peer.end.settings.values.receiveMode == ReceiveMode.POSTED && !world.oneIn(5);
    act(
        () ->
            send(
                afterKernel(
                    Patterns.message(
                        i -> anyPool(), sends.size(), fits ? postedSizes() : sizes()))));
  }

  void cancelOne() {
    if (!sends.isEmpty()) {
      Sending sending = world.pick(sends);
      sending.withdrawn = true;
      end.tell(Channel.cancel(sending.command));
    }
  }

  void close(Duration deadline) {
    closing = true;
    end.tell(Channel.close(deadline));
  }

  void stopHandler() {
    closing = true;
    end.stopHandler();
  }

  /** Closes nothing that it receives, and posts no buffer again, until then. */
  void hoardUntil(long timeNs) {
    hoardsUntilNs = timeNs;
  }

  boolean isClosing() {
    return closing;
  }

  boolean isAnswered() {
    for (Sending sending : sends) {
      if (sending.answer == null) {
        return false;
      }
    }
    return true;
  }

  /** Overwrites the free blocks of the sizes that it has sent, as its further work would. */
  void reusePool() {
    if (!end.sharesPool()) {
      return;
    }
    List<Tensor> taken = new ArrayList<>();
    act(
        () -> {
          for (long bytes : sizesSent) {
            for (int i = 0; i < 3; i++) {
              taken.add(end.pool.allocateUninitialized(DType.U8, bytes));
            }
          }
        });
    taken.forEach(SimUser::wipe);
    taken.forEach(Tensor::close);
  }

  void closeKept() {
    for (TensorMessage message : kept) {
      if (message.tensors().values().stream().anyMatch(this::isHandedOver)) {
        handOvers.add("kept past the close");
      }
      checkBytes(message);
      message.close();
    }
  }

  /** Once both channels have stopped: every answer must be true of what the peer got. */
  void checkAgainstPeer() {
    check(isAnswered(), "a send has no answer");
    check(supplied.isEmpty() && poolAcceptances <= 0, "supplied memory did not come back");
    check(
        expectsGarbage || !lastInfo().handOverProblem().orElse("").contains(NO_SUCH_FILE),
        "a slab's file was closed while the peer needed it");
    for (int number = 0; number < sends.size() && !expectsGarbage; number++) {
      Sending sending = sends.get(number);
      Outcome outcome = sending.answer.outcome();
      boolean arrived = peer.received.contains(number);
      check(
          arrived
              ? outcome != Outcome.NOT_SENT && outcome != Outcome.DECLINED
              : outcome != Outcome.DELIVERED,
          "message %d was answered %s, and its arrival is %s",
          number,
          outcome,
          arrived);
      boolean excused = !sending.beforeClose || sending.withdrawn || sending.answer.needsResume();
      check(
          arrived || excused || closed.undelivered() > 0,
          "message %d did not arrive, and the close does not count it",
          number);
    }
  }

  ChannelInfo lastInfo() {
    List<Channel.StateChanged> states = end.events(Channel.StateChanged.class);
    return states.get(states.size() - 1).info();
  }

  private void act(Runnable action) {
    boolean wasIdle = idle;
    idle = false;
    action.run();
    idle = wasIdle;
  }

  private void later(Runnable action) {
    end.loop.schedule(5 * world.jitterNs(), () -> act(action));
  }

  private void afterUse(Runnable action) {
    long hoardNs = Math.max(0, hoardsUntilNs - world.nowNs);
    end.loop.schedule(hoardNs + 5 * world.jitterNs(), () -> act(action));
  }

  private TensorPool anyPool() {
    return end.gpus.isEmpty() || world.oneIn(3)
        ? end.pool
        : end.pool.on(world.pick(end.gpus).device);
  }

  /** Sometimes wipes the tensors, and has a kernel put their bytes back later. */
  private TensorMessage afterKernel(TensorMessage message) {
    if (end.gpus.isEmpty() || world.oneIn(2)) {
      return message;
    }
    List<Runnable> writes = new ArrayList<>();
    for (Tensor tensor : message.tensors().values()) {
      ByteBuffer memory = SimGpu.peek(tensor);
      byte[] bytes = new byte[memory.remaining()];
      memory.get(0, bytes).put(0, new byte[bytes.length]);
      writes.add(() -> memory.put(0, bytes));
    }
    return message.after(
        world.pick(end.gpus).launch(10 * world.jitterNs(), () -> writes.forEach(Runnable::run)));
  }

  /** What a receiver that posts its buffers expects. */
  private int[] postedSizes() {
    return new int[] {end.sharesPool() ? 19_000 : 9000, 100};
  }

  private int[] sizes() {
    int[] sizes = new int[world.random.nextInt(world.oneIn(12) ? 150 : 4)];
    for (int i = 0; i < sizes.length; i++) {
      sizes[i] = i < 3 ? world.pick(end.sharesPool() ? SHARED_SIZES : SIZES) : 60;
      sizes[i] = i == 0 && end.sharesPool() && world.oneIn(60) ? LONG_COPY_BYTES : sizes[i];
      sizes[i] -= world.random.nextInt(1 + sizes[i] / 100);
    }
    return sizes;
  }

  private void send(TensorMessage message) {
    Sending sending = new Sending();
    sending.beforeClose = !closing;
    boolean sealsAll = world.oneIn(6);
    for (Tensor tensor : message.tensors().values()) {
      if (sealsAll || world.oneIn(12)) {
        tensor.seal();
      }
      sending.anySealed |= !tensor.isWritable();
      if (tensor.byteSize() >= Allocator.MIN_SHARED_BYTES) {
        // One for each size of block.
        sizesSent.add(tensor.byteSize() + 1023 & -1024);
      }
    }
    if (world.oneIn(2)) {
      sending.lent = message;
      sending.command = Channel.lend(message, end.handler.getRef(), sends.size());
    } else {
      sending.command = Channel.send(message).answerTo(end.handler.getRef(), sends.size());
    }
    if (world.oneIn(2)) {
      sending.command.confirmDelivery();
    }
    if (world.oneIn(12)) {
      sending.withdrawn = true;
      sending.command.within(Duration.ofNanos(10 * world.jitterNs()));
    }
    sends.add(sending);
    end.tell(sending.command);
    if (sending.lent != null && onNextLoan != null) {
      onNextLoan.accept(this);
      onNextLoan = null;
    }
  }

  /** Gives or lends a received message's own tensors to the peer. */
  private void echo(TensorMessage message) {
    TensorMessage.Builder echo =
        TensorMessage.builder()
            .metadata("seed", message.metadata().get("seed"))
            .metadata(ECHO, Integer.toString(sends.size()));
    // Out of the budget, or two ends that both echo would wait for each other.
    message.keep().tensors().forEach((name, tensor) -> echo.add(name, tensor.share()));
    message.close();
    send(echo.build());
  }

  private void react(Channel.Event event) {
    boolean mayBeLate = event instanceof Channel.Answer || event instanceof Channel.Returned;
    check(closed == null || mayBeLate, "%s came after Closed", event);
    if (event instanceof Channel.Answer answer) {
      onAnswer(answer);
    } else if (event instanceof Channel.Received arrival) {
      onReceived(arrival.message(), arrival.token());
    } else if (event instanceof Channel.Returned returned) {
      onSupplyBack(returned.memory(), returned.token());
      returned.memory().close();
    } else if (event instanceof Channel.Offer offer) {
      later(() -> answer(offer));
    } else if (event instanceof Channel.StateChanged change) {
      closing |= change.state() == ChannelState.CLOSING;
    } else if (event instanceof Channel.Closed last) {
      closed = last;
    }
  }

  private void onAnswer(Channel.Answer answer) {
    Sending sending = sends.get((Integer) answer.token());
    check(sending.answer == null, "message %s was answered twice", answer.token());
    sending.answer = answer;
    // The channel had ended before it saw this send, so its Closed could not count it.
    sending.beforeClose &= closed == null;
    if (sending.lent != null) {
      checkFree(sending.lent);
      sending.lent.tensors().values().forEach(SimUser::wipe);
      sending.lent.close();
    }
    reusePool();
    if (answer.needsResume()) {
      end.tell(Channel.resume());
    }
  }

  private void onReceived(TensorMessage message, Object token) {
    onSupplyBack(message, token);
    for (Tensor tensor : message.tensors().values()) {
      check(
          end.gpus.stream().noneMatch(gpu -> gpu.hidesWrites(tensor.address(), tensor.byteSize())),
          "a message was reported before a kernel could see it");
    }
    if (!expectsGarbage) {
      long seed = Patterns.check(message);
      int number = Integer.parseInt(message.metadata().getOrDefault(ECHO, Long.toString(seed)));
      noteHandOvers(message, peer.sends.get(number));
      check(
          received.isEmpty() || received.get(received.size() - 1) < number,
          "message %d came after %s",
          number,
          received);
      received.add(number);
    }
    int pooled = token == null ? 1 : 0;
    long bytes = pooled * message.byteSize();
    heldMessages += pooled;
    heldBytes += bytes;
    check(
        heldMessages <= 1 || heldBytes <= end.settings.values.budgetBytes,
        "%d bytes were delivered past the budget",
        heldBytes);
    afterUse(
        () -> {
          // Again, since memory that was reused too soon would have changed by now.
          checkBytes(message);
          heldMessages -= pooled;
          heldBytes -= bytes;
          dispose(message);
        });
  }

  private void dispose(TensorMessage message) {
    if (end.sharesPool() && !expectsGarbage && !closing && world.oneIn(4)) {
      echo(message);
    } else if (end.sharesPool() && world.oneIn(4)) {
      kept.add(message.keep());
    } else {
      message.tensors().values().forEach(SimUser::wipe);
      message.close();
    }
  }

  private void checkBytes(TensorMessage message) {
    if (!expectsGarbage) {
      Patterns.check(message);
    }
  }

  private void noteHandOvers(TensorMessage message, Sending sending) {
    Set<String> kinds = new HashSet<>();
    for (Tensor tensor : message.tensors().values()) {
      check(tensor.isWritable() || sending.anySealed, "a tensor that nobody sealed is read-only");
      if (isHandedOver(tensor)) {
        kinds.add(tensor.isWritable() ? "given" : "sealed");
      }
    }
    handOvers.addAll(kinds);
    if (kinds.size() == 2) {
      handOvers.add("given and sealed");
    }
    if (!kinds.isEmpty() && message.metadata().containsKey(ECHO)) {
      handOvers.add("echoed");
    }
  }

  private boolean isHandedOver(Tensor tensor) {
    return end.sharesPool() && tensor.byteSize() > 0 && end.provider().peerMemory.holds(tensor);
  }

  private static void wipe(Tensor tensor) {
    if (tensor.isWritable()) {
      RawMemory.fill(SimGpu.onHost(tensor.address()), tensor.byteSize(), (byte) 0);
    }
  }

  private void onSupplyBack(TensorMessage memory, Object token) {
    checkFree(memory);
    if (token == null) {
      poolAcceptances--;
      check(
          poolAcceptances >= 0 || end.settings.values.receiveMode == ReceiveMode.POOL,
          "an acceptance ended twice");
      return;
    }
    check(supplied.remove(token), "supplied memory came back twice");
    if (end.settings.values.receiveMode == ReceiveMode.POSTED) {
      afterUse(this::post);
    }
  }

  private void checkFree(TensorMessage message) {
    for (Tensor tensor : message.tensors().values().stream().limit(3).toList()) {
      check(
          tensor.byteSize() == 0 || !canTouch(tensor.address(), tensor.byteSize()),
          "memory was handed over while a device could touch it");
    }
  }

  private boolean canTouch(long address, long bytes) {
    return end.provider().canTouch(address, bytes)
        || end.gpus.stream().anyMatch(gpu -> gpu.copyNs == 0 && gpu.isCopying(address, bytes));
  }

  private void post() {
    if (closed != null) {
      return;
    }
    TensorMessage.Builder buffers = TensorMessage.builder();
    int[] sizes = postedSizes();
    for (int i = 0; i < sizes.length; i++) {
      buffers.add("t" + i, anyPool().allocateUninitialized(DType.U8, sizes[i]));
    }
    Post post = Channel.post(afterKernel(buffers.build()), newSupply());
    end.tell(post);
    if (world.oneIn(8)) {
      later(() -> end.tell(Channel.cancel(post)));
    }
  }

  private void answer(Channel.Offer offer) {
    int choice = world.random.nextInt(6);
    if (choice == 0 || offer.byteSize() > 1 << 24) {
      offer.decline("no, thanks");
    } else if (choice < 3) {
      poolAcceptances++;
      offer.acceptIntoPool();
    } else {
      TensorMessage.Builder memory = TensorMessage.builder();
      offer
          .specs()
          .forEach((name, spec) -> memory.add(name, anyPool().allocateUninitialized(spec)));
      offer.accept(afterKernel(memory.build()), newSupply());
    }
    if (world.oneIn(8)) {
      later(offer::cancel);
    }
  }

  private Object newSupply() {
    supplied.add(supplies);
    return supplies++;
  }
}
