package io.tensorferry.streams;

import akka.actor.typed.ActorRef;
import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Send;
import io.tensorferry.tensors.TensorMessage;
import java.util.ArrayDeque;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A stage's sends that the peer has yet to deliver. A receiver with no demand fills its budget and
 * delivers no more, so this window stays full, and that is what stops the sender's upstream.
 */
final class SendWindow {
  static final int MAX_ELEMENTS = 256;
  private static final long MAX_BYTES = 16 << 20;

  /** Of any size, so that the channel has the next one while an answer is on its way. */
  private static final int MIN_ELEMENTS = 2;

  /** The token of an element's send. */
  record Element(Send send, long bytes) {}

  private final ActorRef<Channel.Command> channel;
  private final ActorRef<Channel.Event> handler;
  private final ArrayDeque<Element> open = new ArrayDeque<>();
  private long openBytes;
  private long sent;
  private int openMarks;

  SendWindow(ActorRef<Channel.Command> channel, ActorRef<Channel.Event> handler) {
    this.channel = channel;
    this.handler = handler;
  }

  boolean hasRoom() {
    return open.size() < MIN_ELEMENTS || (open.size() < MAX_ELEMENTS && openBytes < MAX_BYTES);
  }

  boolean isEmpty() {
    return open.isEmpty() && openMarks == 0;
  }

  /** How many elements were ever sent. */
  long sent() {
    return sent;
  }

  void send(TensorMessage message) {
    Send send = Channel.send(message).confirmDelivery();
    Element element = new Element(send, message.byteSize() + textLength(message));
    open.addLast(element);
    openBytes += element.bytes;
    sent++;
    channel.tell(send.answerTo(handler, element));
  }

  void sendMark(TensorMessage mark) {
    openMarks++;
    channel.tell(Channel.send(mark).confirmDelivery().answerTo(handler, EndMark.END));
  }

  void onAnswer(Channel.Answer answer) {
    if (answer.token() instanceof Element element) {
      open.remove(element);
      openBytes -= element.bytes;
    } else {
      openMarks--;
    }
  }

  /** Newest first, so that the peer gets no element after one that was taken back. */
  void cancelAll() {
    open.descendingIterator().forEachRemaining(each -> channel.tell(Channel.cancel(each.send)));
  }

  /** With a {@code failure}, the peer sees no orderly close. */
  void closeChannel(@Nullable Throwable failure) {
    channel.tell(
        failure == null
            ? Channel.close()
            : Channel.abort("its stream failed: " + EndMark.reasonFor(failure)));
  }

  /** A record can be all of a message. */
  private static long textLength(TensorMessage message) {
    long length = 0;
    if (!message.metadata().isEmpty()) {
      for (Map.Entry<String, String> entry : message.metadata().entrySet()) {
        length += entry.getKey().length() + entry.getValue().length();
      }
    }
    return length;
  }
}
