package io.tensorferry.streams;

import akka.Done;
import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.japi.Pair;
import akka.stream.Attributes;
import akka.stream.FlowShape;
import akka.stream.Inlet;
import akka.stream.Outlet;
import akka.stream.stage.AbstractGraphStageWithMaterializedValue;
import akka.stream.stage.GraphStageLogic;
import io.tensorferry.actors.Channel;
import io.tensorferry.tensors.TensorMessage;
import java.util.concurrent.CompletionStage;
import java.util.function.Function;

/** Opens a channel each time that it is run. A source and a sink are this with one side plugged. */
final class ChannelStage
    extends AbstractGraphStageWithMaterializedValue<
        FlowShape<TensorMessage, TensorMessage>, CompletionStage<Done>> {
  /** Opens a channel that reports to the given handler. */
  interface Opener extends Function<ActorRef<Channel.Event>, ActorRef<Channel.Command>> {}

  private final FlowShape<TensorMessage, TensorMessage> shape =
      FlowShape.of(Inlet.create("tensorferry.in"), Outlet.create("tensorferry.out"));
  private final ActorSystem<?> system;
  private final Opener opener;
  private final boolean receives;

  ChannelStage(ActorSystem<?> system, Opener opener, boolean receives) {
    this.system = system;
    this.opener = opener;
    this.receives = receives;
  }

  @Override
  public FlowShape<TensorMessage, TensorMessage> shape() {
    return shape;
  }

  @Override
  public Pair<GraphStageLogic, CompletionStage<Done>> createLogicAndMaterializedValuePair(
      Attributes attributes) {
    ChannelLogic logic = new ChannelLogic(shape, system, opener, receives);
    return Pair.create(logic, logic.result.minimalCompletionStage());
  }
}
