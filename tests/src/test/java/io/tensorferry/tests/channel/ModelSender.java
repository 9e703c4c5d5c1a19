package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DECLINED;
import static io.tensorferry.actors.Outcome.DELIVERED;
import static io.tensorferry.actors.Outcome.NOT_SENT;
import static io.tensorferry.actors.Outcome.SENT;
import static io.tensorferry.actors.Outcome.UNKNOWN;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Answer;
import io.tensorferry.actors.Channel.Closed;
import io.tensorferry.actors.Send;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.LongStream;

/** The sending half of one end in a {@link Scenario}, and the rules for its answers. */
final class ModelSender {
  private static final int[] MAX_SIZES = {1, 100, 100, 9000, 9000, 40_000, 600_000};

  /** One send. Its id is its place in the order, and the seed of its contents. */
  static final class Sent {
    int id;
    long[] sizes;
    Send command;
    TensorMessage lent;
    boolean wantsAnswer;
    boolean confirm;
    boolean takenBack;
    Answer answer;
    boolean answeredWhileOpen;

    @Override
    public String toString() {
      return "send " + id + " of " + Arrays.toString(sizes) + ": " + answer;
    }
  }

  final List<Sent> sends = new ArrayList<>();
  private final Rig rig;
  private final End end;
  private final boolean shortQueue;
  private final List<Answer> unaskedAnswers = new ArrayList<>();

  ModelSender(Rig rig, End end, Scenario.Setup setup) {
    this.rig = rig;
    this.end = end;
    shortQueue = setup.shortQueue();
  }

  void send(SplittableRandom random) {
    Sent sent = new Sent();
    sent.id = sends.size();
    sent.sizes =
        sent.id > 0 && random.nextBoolean()
            ? sends.get(sent.id - 1).sizes
            : LongStream.generate(() -> size(random))
                .limit(random.nextBoolean() ? 1 : random.nextInt(5))
                .toArray();
    TensorMessage message =
        Patterns.fill(
            memory(rig, sent.sizes, random).metadata("id", "" + sent.id).build(), sent.id);
    sent.wantsAnswer = random.nextInt(4) > 0;
    if (sent.wantsAnswer && random.nextBoolean()) {
      sent.command = Channel.lend(message, end.ref(), sent);
      sent.lent = message;
      if (random.nextInt(4) == 0) {
        message.close();
      }
    } else {
      sent.command =
          sent.wantsAnswer
              ? Channel.send(message).answerTo(end.ref(), sent)
              : Channel.send(message);
    }
    sent.confirm = random.nextBoolean();
    if (sent.confirm) {
      sent.command.confirmDelivery();
    }
    sent.takenBack = random.nextInt(8) == 0;
    if (sent.takenBack) {
      sent.command.within(Duration.ofNanos(random.nextInt(3_000_000)));
    }
    sends.add(sent);
    end.tell(sent.command);
  }

  void cancel(SplittableRandom random) {
    if (!sends.isEmpty()) {
      Sent sent = sends.get(Math.max(0, sends.size() - 1 - random.nextInt(5)));
      sent.takenBack = true;
      end.tell(Channel.cancel(sent.command));
    }
  }

  void onAnswer(Answer answer, boolean open) {
    if (!(answer.token() instanceof Sent sent)) {
      unaskedAnswers.add(answer);
      return;
    }
    assertThat(sent.answer).as("an answer before %s", answer).isNull();
    sent.answer = answer;
    sent.answeredWhileOpen = open;
    if (sent.lent != null && sent.lent.isOpen()) {
      // The receiver would see this if the channel still read the memory.
      Patterns.fill(sent.lent, -100).close();
    }
  }

  boolean awaitsAnswers() {
    return sends.stream().anyMatch(sent -> sent.wantsAnswer && sent.answer == null);
  }

  /** Once the receiver has closed: whether a lost send that named nobody is yet to be reported. */
  boolean awaitsReports(ModelReceiver receiver) {
    return unaskedAnswers.size() < lostUnasked(receiver);
  }

  void check(ModelReceiver receiver, boolean aborted) {
    Closed closed = end.first(Closed.class);
    long lostSilently = 0;
    for (Sent sent : sends.stream().filter(each -> each.wantsAnswer).toList()) {
      boolean arrived = receiver.arrived.contains(sent.id);
      boolean justified =
          switch (sent.answer.outcome()) {
            case DELIVERED -> arrived && sent.confirm;
            case SENT -> !sent.confirm && (arrived || receiver.arrived.higher(sent.id) == null);
            case DECLINED -> !arrived && receiver.mayHaveDeclined(sent);
            case NOT_SENT -> !arrived && (sent.takenBack || shortQueue || !sent.answeredWhileOpen);
            case UNKNOWN -> aborted;
          };
      assertThat(justified)
          .as("%s, which %s", sent, arrived ? "arrived" : "did not arrive")
          .isTrue();
      if (!arrived && sent.answer.succeeded()) {
        lostSilently++;
      }
    }
    assertThat(closed.undelivered()).as("%s", closed).isGreaterThanOrEqualTo(lostSilently);
    long unknown = unaskedAnswers.stream().filter(answer -> answer.outcome() == UNKNOWN).count();
    assertThat(unaskedAnswers).noneMatch(Answer::succeeded);
    assertThat(lostUnasked(receiver))
        .as("the sends behind %s", unaskedAnswers)
        .isBetween(unaskedAnswers.size() - (aborted ? unknown : 0), (long) unaskedAnswers.size());
    if (closed.succeeded()) {
      assertThat(sends)
          .filteredOn(sent -> sent.answer != null)
          .noneMatch(sent -> sent.answer.outcome() == DECLINED || sent.answer.outcome() == UNKNOWN);
    }
  }

  /** Tensors t0, t1 and so on, of which some are block lists. */
  static TensorMessage.Builder memory(Rig rig, long[] sizes, SplittableRandom random) {
    TensorMessage.Builder builder = TensorMessage.builder();
    for (int i = 0; i < sizes.length; i++) {
      builder.add(
          "t" + i,
          random.nextBoolean()
              ? Patterns.scattered(rig.ferry.pool(), sizes[i])
              : rig.ferry.allocate(DType.U8, sizes[i]));
    }
    return builder;
  }

  private long lostUnasked(ModelReceiver receiver) {
    return sends.stream()
        .filter(sent -> !sent.wantsAnswer && !receiver.arrived.contains(sent.id))
        .count();
  }

  private static long size(SplittableRandom random) {
    long bytes = random.nextInt(MAX_SIZES[random.nextInt(MAX_SIZES.length)]);
    return random.nextBoolean() ? bytes & -8 : bytes;
  }
}
