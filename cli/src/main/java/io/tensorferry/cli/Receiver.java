package io.tensorferry.cli;

import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Map;

/** The receiving end of the file protocol, for one sender, on a thread of its own. */
final class Receiver {
  private final Conversation sender;
  private final Inbox inbox;

  Receiver(Conversation sender, Inbox inbox) {
    this.sender = sender;
    this.inbox = inbox;
  }

  /** Waits for the peer's first message, which must announce a file. */
  Map<String, String> awaitFirstFile() throws InterruptedException {
    sender.awaitEstablished(state -> {});
    sender.send(
        FileProtocol.message(FileProtocol.WELCOME)
            .metadata("version", FileProtocol.VERSION)
            .build());
    return sender.expect(FileProtocol.FILE);
  }

  /** Stores that file and the following ones, until the sender says that it is done. */
  void receiveFiles(Map<String, String> first) throws InterruptedException {
    for (Map<String, String> next = first; !FileProtocol.type(next).equals(FileProtocol.DONE); ) {
      FileProtocol.expect(next, FileProtocol.FILE);
      receiveFile(next);
      try (TensorMessage message = sender.receive()) {
        next = message.metadata();
      }
    }
  }

  private void receiveFile(Map<String, String> fields) throws InterruptedException {
    String name = FileProtocol.text(fields, "name");
    String format = FileProtocol.text(fields, "format");
    long size = FileProtocol.number(fields, "size");
    if (!format.equals(FileProtocol.SAFETENSORS)) {
      throw new Failure(name + ": the format `" + format + "` is unknown: upgrade the receiver");
    }
    boolean existed;
    try (Inbox.Arrival arrival = inbox.begin(name, size);
        Progress progress = Progress.start(name, size)) {
      sender.send(FileProtocol.message(FileProtocol.READY).build());
      receiveData(arrival, size, progress);
      existed = arrival.commit();
    } catch (IOException e) {
      throw new Failure("cannot store " + name + ": " + Failure.reason(e), e);
    } catch (Failure e) {
      throw new Failure(name + " was not stored: " + e.getMessage(), e);
    }
    Terminal.result(
        "received " + name + " (" + Terminal.size(size) + (existed ? ", already here)" : ")"));
    sender.send(
        FileProtocol.message(FileProtocol.STORED)
            .metadata("existed", Boolean.toString(existed))
            .build());
  }

  private void receiveData(Inbox.Arrival arrival, long size, Progress progress)
      throws IOException, InterruptedException {
    long offset = 0;
    while (true) {
      try (TensorMessage message = sender.receive()) {
        Map<String, String> fields = message.metadata();
        if (FileProtocol.type(fields).equals(FileProtocol.END) && offset == size) {
          return;
        }
        FileProtocol.expect(fields, FileProtocol.DATA);
        if (FileProtocol.number(fields, "offset") != offset) {
          throw FileProtocol.violation("data came out of order");
        }
        if (message.byteSize() > Math.min(size - offset, FileProtocol.MAX_MESSAGE_BYTES)) {
          throw FileProtocol.violation(
              "a message is larger than the rest of the file, or than 16 MiB");
        }
        arrival.append(
            message.tensors().values().stream()
                .filter(tensor -> tensor.byteSize() > 0)
                .map(Tensor::bytes)
                .toArray(ByteBuffer[]::new));
        offset += message.byteSize();
        progress.reach(offset);
      }
    }
  }
}
