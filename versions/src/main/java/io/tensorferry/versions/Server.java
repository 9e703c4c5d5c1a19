package io.tensorferry.versions;

import io.tensorferry.actors.ConnectionRequest;
import io.tensorferry.actors.Endpoint;
import io.tensorferry.actors.Peer;
import io.tensorferry.actors.RequestFailedException.Code;
import io.tensorferry.actors.Requests;
import io.tensorferry.actors.direct.AsyncChannel;
import io.tensorferry.actors.direct.AsyncListener;
import io.tensorferry.tensors.TensorMessage;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Optional;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.Function;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Answers requests for a publisher or a relay. Each channel has a thread, because an answer may
 * wait for seconds or read gigabytes, and must delay no other channel.
 */
final class Server {
  private static final Logger LOG = LoggerFactory.getLogger(Server.class);
  private static final int MAX_CHANNELS = 4096;

  /** A peer that does not read ties up no more replies than this. */
  private static final int MAX_UNSENT = 4;

  /** The tensors' bytes in replies, apart from those to {@code whole}. */
  final LongAdder bytesSent = new LongAdder();

  private final AsyncListener listener;
  private final Function<Peer, Session> sessions;
  private final Set<Thread> threads = ConcurrentHashMap.newKeySet();
  private final Thread acceptor;

  /** One channel's side of the server, used by one thread. */
  interface Session {
    /** The request stays the caller's. */
    TensorMessage answer(String op, TensorMessage request) throws InterruptedException;

    default void end() {}
  }

  Server(AsyncListener listener, Function<Peer, Session> sessions) {
    this.listener = listener;
    this.sessions = sessions;
    acceptor = Threads.create("listener", this::accept);
  }

  void start() {
    acceptor.start();
  }

  Endpoint endpoint() {
    return listener.endpoint();
  }

  boolean isIdle() {
    return threads.isEmpty();
  }

  /** Returns once the port is free and no session runs. */
  void close() {
    listener.close();
    Threads.join(acceptor);
    threads.forEach(Thread::interrupt);
    threads.forEach(Threads::join);
  }

  private void accept() {
    for (var next = listener.nextRequest().join();
        next.isPresent();
        next = listener.nextRequest().join()) {
      ConnectionRequest request = next.get();
      if (!Wire.HELLO_VALUE.equals(request.peer().metadata().get(Wire.HELLO_KEY))) {
        request.reject("this port serves versions of models, by protocol 1: dial it with follow");
      } else if (threads.size() >= MAX_CHANNELS) {
        request.reject("this port has reached its limit of " + MAX_CHANNELS + " subscribers");
      } else {
        Thread thread = Threads.create("source", () -> run(request));
        threads.add(thread);
        thread.start();
      }
    }
    listener.whenClosed().toCompletableFuture().join();
  }

  private void run(ConnectionRequest request) {
    Thread thread = Thread.currentThread();
    try (Link link = new Link(listener.accept(request))) {
      AsyncChannel channel = link.channel(Wire.PUBLISHER_PATIENCE);
      var unused = channel.whenClosed().thenRun(thread::interrupt);
      Session session = sessions.apply(request.peer());
      try {
        serve(channel, session);
      } finally {
        session.end();
      }
    } catch (InterruptedException | ExecutionException | IllegalStateException e) {
      LOG.debug("The channel from {} has ended", request.peer(), e);
    } finally {
      threads.remove(thread);
    }
  }

  private void serve(AsyncChannel channel, Session session)
      throws InterruptedException, ExecutionException {
    Queue<CompletableFuture<?>> unsent = new ArrayDeque<>();
    while (true) {
      Optional<TensorMessage> next = receive(channel);
      if (next.isEmpty()) {
        return;
      }
      try (TensorMessage request = next.get()) {
        if (Requests.isRequest(request)) {
          // The deadline frees a version that a frozen peer would hold.
          Duration deadline = Wire.PUBLISHER_PATIENCE;
          unsent.add(
              channel
                  .send(answer(session, request), send -> send.within(deadline))
                  .result()
                  .toCompletableFuture());
        }
      }
      if (unsent.size() >= MAX_UNSENT) {
        unsent.remove().get();
      }
    }
  }

  private static Optional<TensorMessage> receive(AsyncChannel channel)
      throws InterruptedException, ExecutionException {
    CompletableFuture<Optional<TensorMessage>> next = channel.receive();
    try {
      return next.get();
    } catch (InterruptedException e) {
      next.cancel(false);
      var unused = next.thenAccept(message -> message.ifPresent(TensorMessage::close));
      throw e;
    }
  }

  private TensorMessage answer(Session session, TensorMessage request) throws InterruptedException {
    try {
      String op = Wire.text(request, "op");
      TensorMessage answer = session.answer(op, request);
      bytesSent.add(op.equals("whole") ? 0 : answer.byteSize());
      return Requests.reply(request, answer);
    } catch (IllegalArgumentException e) {
      return Requests.fail(request, Code.INVALID, String.valueOf(e.getMessage()));
    } catch (IllegalStateException e) {
      return Requests.fail(request, String.valueOf(e.getMessage()));
    }
  }
}
