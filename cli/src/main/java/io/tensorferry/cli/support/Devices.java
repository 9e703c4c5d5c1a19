package io.tensorferry.cli.support;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.javadsl.AskPattern;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.DevicePath;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/** Moves a command's tensors between the host and a GPU, and tells how a channel carried them. */
public final class Devices {
  private static final Duration ASK_PATIENCE = Duration.ofMinutes(2);

  private Devices() {}

  /** Takes a message, and returns one whose tensors are on that device. It blocks. */
  public static TensorMessage move(TensorMessage message, TensorPool pool, TensorDevice device) {
    if (message.tensors().values().stream().allMatch(tensor -> tensor.device().equals(device))) {
      return message;
    }
    List<Tensor> copies = new ArrayList<>();
    try (message) {
      TensorMessage.Builder moved = TensorMessage.builder();
      message.metadata().forEach(moved::metadata);
      for (Map.Entry<String, Tensor> tensor : message.tensors().entrySet()) {
        Tensor copy = pool.on(device).allocateUninitialized(tensor.getValue().spec());
        copies.add(copy);
        tensor.getValue().copyTo(copy).await();
        moved.add(tensor.getKey(), copy);
      }
      return moved.build();
    } catch (RuntimeException e) {
      copies.forEach(Tensor::close);
      throw e;
    }
  }

  public static CompletableFuture<List<DevicePath>> paths(
      ActorSystem<?> system, ActorRef<Channel.Command> channel) {
    return AskPattern.ask(channel, Channel::inspect, ASK_PATIENCE, system.scheduler())
        .thenApply(ChannelInfo::devicePaths)
        .toCompletableFuture();
  }

  /** One line for people. */
  public static String describe(DevicePath path) {
    return (path.isSending() ? "from " : "into ")
        + path.device().name()
        + " over "
        + path.nic()
        + ", "
        + path.reason();
  }
}
