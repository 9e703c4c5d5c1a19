package io.tensorferry.tests.faults;

import akka.actor.typed.ActorRef;
import akka.actor.typed.ActorSystem;
import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.SocketForm;
import io.tensorferry.actors.Tensorferry;
import io.tensorferry.tests.channel.PeerMain;
import io.tensorferry.tests.channel.Rig;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;

/** An actor system that obeys the lines of a {@link Party}, in this JVM or as a child's program. */
final class Node implements AutoCloseable {
  /** The pools are fixed so that threads can be counted. No timeout fires unless a test sets it. */
  private static final String CONFIG =
      """
      akka.log-dead-letters = off
      akka.loglevel = warning
      fixed-pool {
        executor = thread-pool-executor
        thread-pool-executor { fixed-pool-size = 2, allow-core-timeout = off }
      }
      akka.actor.default-dispatcher = ${fixed-pool}
      akka.actor.internal-dispatcher = ${fixed-pool}
      tensorferry.channel {
        handshake-timeout = 20m, probe-timeout = 50s, peer-timeout = 20m
        close-timeout = 20m, stall-warning = 20m
        insecure = on # Off loopback, it listens only in a test's own network namespace.
      }
      """;

  private record Handler(Talker talker, ActorRef<Object> actor) {}

  private final ActorSystem<Void> system;
  private final Tensorferry ferry;
  private final Map<String, Handler> handlers = new HashMap<>();
  private final DescriptorHog hog = new DescriptorHog();
  private Holder holder;

  Node(String overrides) {
    system =
        ActorSystem.create(
            Behaviors.empty(), "node", ConfigFactory.parseString(CONFIG + overrides).resolve());
    ferry = Tensorferry.get(system);
  }

  /** Answers each line of the input with one line, and ends with the input. */
  public static void main(String[] arguments) throws IOException {
    BufferedReader input =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Node node = new Node("");
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      System.out.println(node.answer(line));
    }
    Runtime.getRuntime().halt(0);
  }

  String answer(String line) {
    try {
      return String.valueOf(obey(line.split("\t", -1)));
    } catch (IOException | RuntimeException e) {
      e.printStackTrace();
      return Party.FAILED + e.toString().replace('\n', ' ');
    }
  }

  @Override
  public void close() {
    system.terminate();
    Rig.await(system.getWhenTerminated());
  }

  private Object obey(String[] words) throws IOException {
    String name = words[1];
    return switch (words[0]) {
      case "serve" -> listen(words[2], spawn(PeerMain.echo(), name), words[3]);
      case "listen" -> listen(words[2], talker(name, words[4], words[5]), words[3]);
      case "dial" ->
          ferry.connect(
              Endpoint.parse(words[2]), talker(name, words[4], words[5]), settings(words[3]));
      case "status" -> handlers.get(name).talker.status.toLine();
      case "await" -> Rig.await(handlers.remove(name).talker.ended).toLine();
      case "order" -> {
        handlers.get(name).actor.tell(Talker.Order.valueOf(words[2]));
        yield "";
      }
      case "require-socket" -> {
        SocketForm.require(ferry);
        yield "";
      }
      case "pool" -> ferry.pool().bytesInUse();
      case "pid" -> ProcessHandle.current().pid();
      case "deny" -> Seccomp.valueOf(name).deny();
      case "leave" -> leaveDescriptors(Integer.parseInt(name));
      case "loop-cpu" -> loopCpuNs();
      default -> holder().obey(words);
    };
  }

  // Not before it is needed, since it reads /proc.
  private Holder holder() {
    if (holder == null) {
      holder = new Holder(system, this::settings);
    }
    return holder;
  }

  private int leaveDescriptors(int free) throws IOException {
    loopCpuNs(); // Loads its native library while it can.
    return hog.leave(free);
  }

  private static long loopCpuNs() {
    return Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().contains("-tensorferry-loop-"))
        .mapToLong(thread -> ManagementFactory.getThreadMXBean().getThreadCpuTime(thread.getId()))
        .reduce(Long::sum)
        .orElseThrow();
  }

  private Endpoint listen(String host, ActorRef<Channel.Event> handler, String overrides) {
    return Rig.await(ferry.listen(Endpoint.parse(host + ":0"), handler, settings(overrides)))
        .endpoint();
  }

  private ActorRef<Channel.Event> talker(String name, String script, String seed) {
    Talker talker = new Talker(ferry.pool(), Script.valueOf(script), Long.parseLong(seed));
    ActorRef<Object> actor = spawn(talker.behavior(), name);
    handlers.put(name, new Handler(talker, actor));
    return actor.narrow();
  }

  private <T> ActorRef<T> spawn(Behavior<T> behavior, String name) {
    return system.systemActorOf(behavior, name, Props.empty());
  }

  private ChannelSettings settings(String overrides) {
    return ferry.settings().withOverrides(ConfigFactory.parseString(overrides));
  }
}
