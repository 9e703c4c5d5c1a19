package io.tensorferry.tests.faults;

import static io.tensorferry.tests.channel.Rig.await;

import akka.actor.typed.ActorSystem;
import io.tensorferry.actors.ChannelInfo;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Send;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.direct.AsyncListener;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tensors.internal.TensorAccess;
import io.tensorferry.tensors.internal.pool.Allocator;
import io.tensorferry.tests.channel.Patterns;
import io.tensorferry.tests.channel.PoolMappings;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletionStage;
import java.util.function.Function;

/** The part of a {@link Node} that moves and holds single tensors by name, one step at a time. */
final class Holder {
  private final ActorSystem<?> system;
  private final TensorPool pool;
  private final Function<String, ChannelSettings> settings;
  private final Map<String, CompletionStage<AsyncChannel>> channels = new HashMap<>();
  private final Map<String, TensorMessage> tensors = new HashMap<>();
  private final Set<String> filesAtStart = PoolMappings.files();

  Holder(ActorSystem<?> system, Function<String, ChannelSettings> settings) {
    this.system = system;
    this.settings = settings;
    pool = Tensorferry.get(system).pool();
  }

  /** The second word names a tensor or a channel. */
  Object obey(String[] words) {
    String name = words[1];
    return switch (words[0]) {
      case "accept" -> accept(name, words[2]);
      case "connect" -> {
        Endpoint endpoint = Endpoint.parse(words[2]);
        channels.put(name, AsyncChannel.connect(system, endpoint, settings.apply(words[3])));
        yield channel(name).info().provider();
      }
      case "copies" -> copies(await(channel(name).inspect()));
      case "problem" -> await(channel(name).inspect()).handOverProblem().orElse("");
      case "ending" -> await(channel(name).whenClosed()).reason().kind();
      case "hang-up" -> await(channel(name).close());
      case "make" -> tensors.put(name, patterned(Long.parseLong(words[2]), seed(words[3])));
      case "seal" -> tensors.get(name).seal();
      case "give" -> send(tensors.remove(name), words[2]);
      case "share" -> send(TensorMessage.of("t", tensors.get(name).tensor("t").share()), words[2]);
      case "take" -> tensors.put(name, await(channel(words[2]).receive()).orElseThrow().keep());
      case "write" -> Patterns.fill(tensors.get(name), seed(words[2]));
      case "check" -> check(tensors.get(name), seed(words[2]));
      case "place" -> PoolMappings.placeOf(tensors.get(name).tensor("t"));
      case "writable" -> tensors.get(name).tensor("t").isWritable();
      case "reuse" -> reuse(Long.parseLong(name));
      case "let-go" -> letGo();
      case "leftovers" -> leftovers();
      default -> throw new IllegalArgumentException("unknown command " + words[0]);
    };
  }

  private Endpoint accept(String name, String overrides) {
    AsyncListener listener =
        await(
            AsyncListener.listen(
                system, Endpoint.parse(Party.LOOPBACK + ":0"), settings.apply(overrides)));
    channels.put(
        name,
        listener
            .nextRequest()
            .thenCompose(request -> listener.accept(request.orElseThrow()))
            .whenComplete((channel, failure) -> listener.close()));
    return listener.endpoint();
  }

  private Object send(TensorMessage message, String channel) {
    return await(channel(channel).send(message, Send::confirmDelivery).result());
  }

  /** Overwrites free blocks of that size, and then gives up the idle slabs. */
  private long reuse(long bytes) {
    List<TensorMessage> blocks = new ArrayList<>();
    for (int i = 0; i < 4; i++) {
      blocks.add(patterned(bytes, -1));
    }
    blocks.forEach(TensorMessage::close);
    return trim();
  }

  private String letGo() {
    tensors.values().forEach(TensorMessage::close);
    tensors.clear();
    for (String name : channels.keySet()) {
      await(channel(name).close(Duration.ZERO).exceptionally(failure -> null));
    }
    channels.clear();
    return "";
  }

  /** What is left once the pool has been idle, or nothing. */
  private String leftovers() {
    long bytes = trim();
    Set<String> files = PoolMappings.files();
    files.removeAll(filesAtStart);
    return bytes == 0 && files.isEmpty() ? "" : bytes + " bytes, and " + files;
  }

  /** Does what twice {@code pool-idle-time} would, and returns what the pool then has. */
  private long trim() {
    Allocator allocator = TensorAccess.get().allocator(pool);
    allocator.trimIdle();
    allocator.trimIdle();
    return allocator.bytesReserved();
  }

  private TensorMessage patterned(long bytes, long seed) {
    return Patterns.fill(TensorMessage.of("t", pool.allocateUninitialized(DType.U8, bytes)), seed);
  }

  private AsyncChannel channel(String name) {
    return await(channels.get(name));
  }

  private static String check(TensorMessage message, long seed) {
    try {
      Patterns.check(message, seed);
      return "";
    } catch (AssertionError e) {
      throw new IllegalStateException(e.getMessage(), e);
    }
  }

  private static String copies(ChannelInfo info) {
    return info.bytesHandedOver() + " " + info.bytesCopied();
  }

  private static long seed(String word) {
    return Long.parseLong(word);
  }
}
