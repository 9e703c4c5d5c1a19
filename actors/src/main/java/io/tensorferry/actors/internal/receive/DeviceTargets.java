package io.tensorferry.actors.internal.receive;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.internal.gpu.DeviceWork;
import io.tensorferry.tensors.internal.payload.Payload;
import io.tensorferry.tensors.internal.payload.Segments;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tensors.internal.pool.Completion;
import io.tensorferry.tensors.internal.pool.Storage;
import io.tensorferry.verbs.internal.gpu.Gpu;
import java.util.List;

/**
 * The further steps of a message whose target lies on a GPU or waits for one. Each ends in a call
 * of {@link Inbound}, from a later turn. On the loop.
 */
final class DeviceTargets {
  private static final String PARKED =
      "staged in pageable host memory: a short message comes without waiting for its memory";

  private final DeviceWork deviceWork;
  private final Allocator allocator;
  private final Inbound inbound;

  DeviceTargets(DeviceWork deviceWork, Allocator allocator, Inbound inbound) {
    this.deviceWork = deviceWork;
    this.allocator = allocator;
    this.inbound = inbound;
  }

  /** Says false if the message can now go on as if its target were plain host memory. */
  boolean takesOver(Incoming message, Payload target) {
    message.stage = Incoming.Stage.RECEIVING;
    message.workWait.cancel();
    List<Completion> work = target.awaited();
    if (!work.isEmpty()) {
      message.workWait = deviceWork.await(work, failure -> inbound.onWorkOver(message, failure));
      return true;
    }
    if (!target.isOnGpu()) {
      return false;
    }
    if (message.inlineAddress != 0) {
      upload(message, target);
      return true;
    }
    // A pushed message is parked, and comes here again once it has arrived.
    return message.pushed;
  }

  private void upload(Incoming message, Payload target) {
    Storage parked = message.park(allocator);
    String nic = inbound.controlNic();
    Segments segments = new Segments(target);
    int bytes = (int) message.descriptor.payloadBytes();
    segments.forEachPiece(
        0,
        bytes,
        (memory, address, at, piece) -> {
          Gpu gpu = memory.gpu();
          if (gpu != null) {
            deviceWork.paths.addShort(gpu, nic, PARKED, piece);
          }
        });
    message.openUses++;
    deviceWork.copy(
        segments,
        0,
        bytes,
        parked.address(),
        false,
        () -> {
          Payload held = target.share();
          message.parked = null;
          return () -> {
            parked.release();
            held.release();
          };
        },
        failure -> inbound.onVisible(message, failure));
  }

  /** Finishes a message some of whose chunks a NIC wrote into a GPU's memory. */
  void flush(Incoming message) {
    message.openUses++;
    deviceWork.flush(
        requireNonNull(message.segments), failure -> inbound.onVisible(message, failure));
  }
}
