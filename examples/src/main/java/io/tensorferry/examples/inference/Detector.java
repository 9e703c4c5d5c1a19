package io.tensorferry.examples.inference;

import static io.tensorferry.examples.Programs.check;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.util.Map;

/** The model on ONNX Runtime, which reads and writes pool memory in place. Thread-safe. */
final class Detector implements AutoCloseable {
  static final TensorSpec STATE = TensorSpec.of(DType.F32, 2, 1, 128);
  static final TensorSpec PROBABILITY = TensorSpec.of(DType.F32, 1, 1);

  private final OrtEnvironment runtime = OrtEnvironment.getEnvironment();
  private final OrtSession session;

  Detector(ModelFile model) throws IOException, OrtException {
    try (OrtSession.SessionOptions options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1); // Requests are what runs in parallel.
      session = runtime.createSession(model.read(), options);
    }
  }

  /** From a frame's {@code audio} and {@code state} to its {@code probability} and next state. */
  TensorMessage run(TensorMessage frame, long sampleRate, TensorPool pool) throws OrtException {
    try (Tensor probability = pool.allocateUninitialized(PROBABILITY);
        Tensor nextState = pool.allocateUninitialized(STATE);
        OnnxTensor input = view(frame.tensor("audio"));
        OnnxTensor state = view(frame.tensor("state"));
        OnnxTensor rate = OnnxTensor.createTensor(runtime, sampleRate);
        OnnxTensor output = view(probability);
        OnnxTensor stateN = view(nextState)) {
      session
          .run(
              Map.of("input", input, "state", state, "sr", rate),
              Map.of("output", output, "stateN", stateN))
          .close();
      return TensorMessage.builder()
          .add("probability", probability.share())
          .add("state", nextState.share())
          .build();
    }
  }

  private OnnxTensor view(Tensor tensor) throws OrtException {
    OnnxTensor view = OnnxTensor.createTensor(runtime, tensor.floats(), tensor.shape());
    check(!view.ownsBuffer(), "ONNX Runtime made a copy");
    return view;
  }

  @Override
  public void close() throws OrtException {
    session.close();
  }
}
