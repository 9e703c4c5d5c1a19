package io.tensorferry.actors;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.verbs.internal.QueuePair;
import io.tensorferry.verbs.internal.QueuePairAddress;
import io.tensorferry.verbs.internal.QueuePairSpec;
import io.tensorferry.verbs.internal.QueuePairState;
import io.tensorferry.verbs.internal.ScatterList;
import io.tensorferry.verbs.internal.WorkStatus;
import io.tensorferry.verbs.internal.memory.RawMemory;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** A queue pair that touches memory as late as a device may, and fails the test on any misuse. */
final class SimQueuePair implements QueuePair {
  private record Request(long workId, long[] addresses, int[] lengths, int immediate) {}

  private final SimProvider provider;
  private final SimProvider.Queue completions;
  private final QueuePairSpec spec;
  private final int nic;
  private final int number;
  private final SimLine out;
  private final SimLine back;
  private final ArrayDeque<Request> unsubmitted = new ArrayDeque<>();
  private final ArrayDeque<Request> sends = new ArrayDeque<>();
  private final ArrayDeque<Request> arrived = new ArrayDeque<>();
  private final ArrayDeque<Request> receives = new ArrayDeque<>();
  private QueuePairState state = QueuePairState.RESET;
  private SimQueuePair peer;

  SimQueuePair(SimProvider provider, SimProvider.Queue completions, QueuePairSpec spec, int nic) {
    this.provider = provider;
    this.completions = completions;
    this.spec = spec;
    this.nic = nic;
    number = provider.queuePairs.size();
    provider.queuePairs.add(this);
    out = new SimLine(provider.world);
    back = new SimLine(provider.world);
  }

  void destroy() {
    state = QueuePairState.ERR;
  }

  @Override
  public QueuePairState state() {
    return state;
  }

  @Override
  public QueuePairAddress address() {
    return new QueuePairAddress(
        0, new byte[16], number, 0, 4096, provider.limits.maxMessageBytes(), new byte[0]);
  }

  @Override
  public boolean holdsEarlySends() {
    return provider.holdsEarlySends && !spec.control();
  }

  @Override
  public void toInit() {
    move(QueuePairState.RESET, QueuePairState.INIT);
  }

  @Override
  public void toReadyToReceive(QueuePairAddress address) {
    move(QueuePairState.INIT, QueuePairState.RTR);
    peer = provider.queuePairs.get(address.number());
    assertThat(List.of(peer.nic, peer.spec.remoteNic(), peer.spec.control()))
        .isEqualTo(List.of(spec.remoteNic(), nic, spec.control()));
  }

  @Override
  public void toReadyToSend() {
    move(QueuePairState.RTR, QueuePairState.RTS);
  }

  @Override
  public void toError() {
    state = QueuePairState.ERR;
    for (ArrayDeque<Request> queue : List.of(sends, unsubmitted, receives)) {
      while (!queue.isEmpty()) {
        complete(queue.removeFirst(), WorkStatus.FLUSHED, 0, 0);
      }
    }
  }

  @Override
  public void postSend(long workId, ScatterList source, int immediate) {
    assertThat(state).isIn(QueuePairState.RTS, QueuePairState.ERR);
    assertThat(sends.size() + unsubmitted.size()).isLessThan(spec.sendDepth());
    assertThat(source.totalBytes())
        .isLessThanOrEqualTo(
            Math.min(provider.limits.maxMessageBytes(), peer.provider.limits.maxMessageBytes()));
    unsubmitted.add(request(workId, source, immediate));
  }

  @Override
  public void postReceive(long workId, ScatterList target) {
    assertThat(receives.size()).isLessThan(spec.receiveDepth());
    receives.add(request(workId, target, 0));
  }

  @Override
  public void submit() {
    if (state == QueuePairState.ERR) {
      toError();
    }
    if (peer != null && peer.peer == this) {
      peer.deliverArrived();
    }
    while (!unsubmitted.isEmpty()) {
      Request send = unsubmitted.removeFirst();
      sends.add(send);
      out.carry(
          () -> {
            arrived.add(send);
            deliverArrived();
          });
    }
  }

  private void deliverArrived() {
    while (!arrived.isEmpty() && !(holdsEarlySends() && peer.receives.isEmpty())) {
      arrive(arrived.removeFirst());
    }
  }

  private void arrive(Request send) {
    if (state == QueuePairState.ERR || !provider.reaches.test(nic, spec.remoteNic())) {
      return;
    }
    WorkStatus status =
        peer.state == QueuePairState.ERR ? WorkStatus.PEER_UNREACHABLE : WorkStatus.SUCCESS;
    if (status == WorkStatus.SUCCESS) {
      byte[] bytes = new byte[Arrays.stream(send.lengths).sum()];
      copy(send, bytes, true);
      if (spec.control() && bytes.length > 0) {
        provider.tamperWithFrames.accept(bytes);
      }
      status = peer.receive(bytes, send.immediate);
    }
    WorkStatus result = status;
    back.carry(
        () -> {
          if (state != QueuePairState.ERR) {
            complete(sends.removeFirst(), result, 0, 0);
            if (result != WorkStatus.SUCCESS) {
              toError();
            }
          }
        });
  }

  private WorkStatus receive(byte[] bytes, int immediate) {
    if (receives.isEmpty()) {
      return WorkStatus.NO_RECEIVE;
    }
    if (bytes.length > Arrays.stream(receives.getFirst().lengths).sum()) {
      complete(receives.removeFirst(), WorkStatus.TOO_LONG, 0, 0);
      toError();
      return WorkStatus.PEER_ERROR;
    }
    copy(receives.getFirst(), bytes, false);
    complete(receives.removeFirst(), WorkStatus.SUCCESS, bytes.length, immediate);
    return WorkStatus.SUCCESS;
  }

  private static void copy(Request request, byte[] flat, boolean gather) {
    int offset = 0;
    for (int i = 0; i < request.lengths.length; i++) {
      int bytes = Math.min(request.lengths[i], flat.length - offset);
      if (gather) {
        RawMemory.copy(request.addresses[i], flat, offset, bytes);
      } else {
        RawMemory.copy(flat, offset, request.addresses[i], bytes);
      }
      offset += bytes;
    }
  }

  private Request request(long workId, ScatterList list, int immediate) {
    if (!spec.control()) {
      provider.onChunk.accept(list);
    }
    assertThat(list.size())
        .isLessThanOrEqualTo(Math.min(spec.maxScatter(), provider.limits.maxScatter()));
    for (int i = 0; i < list.size(); i++) {
      assertThat(list.localKey(i)).isEqualTo(provider.registers ? nic + 1 : 0);
    }
    return new Request(
        workId,
        IntStream.range(0, list.size()).mapToLong(list::address).toArray(),
        IntStream.range(0, list.size()).map(list::length).toArray(),
        immediate);
  }

  private void complete(Request request, WorkStatus status, int bytes, int immediate) {
    completions.add(handler -> handler.onCompletion(request.workId, status, bytes, immediate));
  }

  private void move(QueuePairState from, QueuePairState to) {
    assertThat(state).isEqualTo(from);
    state = to;
  }
}
