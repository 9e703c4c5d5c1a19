package io.tensorferry.tests.channel;

import static io.tensorferry.actors.Outcome.DELIVERED;
import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.actors.Channel;
import io.tensorferry.actors.Channel.Established;
import io.tensorferry.actors.Channel.Received;
import io.tensorferry.actors.Listener;
import io.tensorferry.actors.Send;
import io.tensorferry.protocol.DType;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorDevice;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import io.tensorferry.tests.gpu.AnyPatterns;
import java.util.List;

/** What tests of device tensors do with a rig. */
record DeviceRig(Rig rig) {
  /** A link whose server's pool receives go to {@code target}. */
  Link open(String overrides, TensorDevice target) {
    End server = rig.end();
    try (Listener listener =
        Rig.await(
            rig.ferry.listen(
                Rig.ANY_PORT, server.ref(), rig.settings(overrides).withReceiveDevice(target)))) {
      End client = rig.dial(listener.endpoint(), overrides);
      client.first(Established.class);
      server.first(Established.class);
      return new Link(client, server);
    }
  }

  TensorPool pool(TensorDevice device) {
    return rig.ferry.pool().on(device);
  }

  /** Byte tensors named t0, t1 and so on, which take these devices in turn. */
  TensorMessage buffers(List<TensorDevice> devices, long... sizes) {
    TensorMessage.Builder builder = TensorMessage.builder();
    for (int i = 0; i < sizes.length; i++) {
      builder.add("t" + i, pool(devices.get(i % devices.size())).allocate(DType.U8, sizes[i]));
    }
    return builder.build();
  }

  TensorMessage buffers(TensorDevice device, long... sizes) {
    return buffers(List.of(device), sizes);
  }

  TensorMessage message(int seed, TensorDevice device, long... sizes) {
    return AnyPatterns.fill(buffers(device, sizes), seed);
  }

  /** The seed is also the token of the answer, which awaits delivery. */
  static Send send(Link link, int seed, TensorMessage message) {
    return link.client()
        .tell(Channel.send(message).answerTo(link.client().ref(), seed).confirmDelivery());
  }

  /** Checks the next message and the next answer. */
  static void expect(Link link, int seed, TensorDevice... devices) {
    receive(link, seed, devices);
    link.client().expectAnswer(seed, DELIVERED);
  }

  /** Checks the next message, whose tensors must take these devices in turn. */
  static void receive(Link link, int seed, TensorDevice... devices) {
    try (TensorMessage message = link.server().take(Received.class).message()) {
      int i = 0;
      for (Tensor tensor : message.tensors().values()) {
        assertThat(tensor.device()).isEqualTo(devices[i++ % devices.length]);
      }
      AnyPatterns.check(message, seed);
    }
  }

  /** Ends what the test opened, and fails if it leaked on the host or on these devices. */
  void finishTest(TensorDevice... devices) {
    rig.finishTest();
    for (TensorDevice device : devices) {
      TensorPool pool = pool(device);
      Rig.awaitTrue(
          () -> device + " still holds " + pool.bytesInUse() + " bytes",
          () -> pool.bytesInUse() == 0);
    }
    assertThat(rig.log.text()).doesNotContain(Rig.LEAK_REPORT);
  }
}
