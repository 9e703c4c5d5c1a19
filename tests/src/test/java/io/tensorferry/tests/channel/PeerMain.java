package io.tensorferry.tests.channel;

import akka.actor.typed.Behavior;
import akka.actor.typed.Props;
import akka.actor.typed.javadsl.Behaviors;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Channel.Event;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.tensors.TensorMessage;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;

/**
 * The program in a {@link PeerProcess}. It answers each line of its input with one line, and ends
 * with its input.
 *
 * <ul>
 *   <li>{@code echo PROVIDER ENDPOINT CONFIG} listens, prints its endpoint and returns each
 *       message.
 *   <li>{@code check PROVIDER ENDPOINT CONFIG} listens, prints its endpoint, then what it verified.
 *   <li>{@code send PROVIDER ENDPOINT TENSORS BYTES} sends one message, and prints how that ended.
 * </ul>
 */
public final class PeerMain {
  private PeerMain() {}

  public static void main(String[] arguments) throws IOException {
    BufferedReader input =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Rig previous = null;
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      if (previous != null) {
        previous.terminate();
      }
      String[] words = line.split(" ", 4);
      previous = new Rig(words[1], words[0].equals("send") ? "" : words[3]);
      try {
        System.out.println(run(previous, words[0], Endpoint.parse(words[2]), words[3]));
      } catch (RuntimeException | AssertionError e) {
        System.out.println(e);
      }
    }
    System.exit(0);
  }

  public static Behavior<Event> echo() {
    return Behaviors.receiveMessage(
        event -> {
          if (event instanceof Received received) {
            received.channel().tell(Channel.send(received.message()));
          }
          return Behaviors.same();
        });
  }

  private static Object run(Rig rig, String command, Endpoint endpoint, String rest) {
    if (command.equals("send")) {
      String[] counts = rest.split(" ");
      long[] sizes = new long[Integer.parseInt(counts[0])];
      Arrays.fill(sizes, Long.parseLong(counts[1]));
      End client = rig.dial(endpoint, "");
      client.send(0, sizes);
      client.tell(Channel.close());
      return client.first(Closed.class).reason() + ", " + client.take(Answer.class);
    }
    if (command.equals("echo")) {
      return Rig.await(
              rig.ferry.listen(endpoint, rig.spawn(echo(), Props.empty()), rig.settings("")))
          .endpoint();
    }
    End server = rig.end();
    System.out.println(
        Rig.await(rig.ferry.listen(endpoint, server.ref(), rig.settings(""))).endpoint());
    try (TensorMessage message = server.take(Received.class).message()) {
      Patterns.check(message, 0);
      return message.tensors().size() + " tensors of " + message.byteSize() + " bytes are intact";
    }
  }
}
