package io.tensorferry.examples.inference;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.tensorferry.actors.RecordCodec;

/** What travels beside the tensors, bound by the service's own Jackson mapper. */
final class Records {
  private static final ObjectMapper MAPPER = new ObjectMapper();

  record Frame(int speaker, int index, int sampleRate) {}

  record Verdict(Frame frame, boolean speech) {}

  static final RecordCodec<Frame> FRAME = json("vad.Frame", Frame.class);
  static final RecordCodec<Verdict> VERDICT = json("vad.Verdict", Verdict.class);

  private static <T> RecordCodec<T> json(String name, Class<T> type) {
    return RecordCodec.ofText(
        name, MAPPER::writeValueAsString, text -> MAPPER.readValue(text, type));
  }

  private Records() {}
}
