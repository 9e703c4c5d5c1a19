package io.tensorferry.services;

import static java.util.Objects.requireNonNull;

import io.tensorferry.actors.Requests;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.Tensor;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Joins requests by rows, and splits replies. */
final class Batches {
  /** What requests must agree in to share a batch. The specs have no rows. */
  record Shape(Route route, Map<String, TensorSpec> specs, Map<String, String> metadata) {}

  private Batches() {}

  /**
   * Sets the job's shape and rows.
   *
   * @throws IllegalArgumentException if it fits in no batch
   */
  static void measure(Job job) {
    Map<String, TensorSpec> specs = new HashMap<>();
    long rows = -1;
    for (Map.Entry<String, Tensor> entry : job.request.tensors().entrySet()) {
      long[] shape = entry.getValue().shape();
      if (shape.length == 0 || (rows >= 0 && shape[0] != rows)) {
        rows = -1;
        break;
      }
      rows = shape[0];
      shape[0] = 0;
      specs.put(entry.getKey(), TensorSpec.of(entry.getValue().dtype(), shape));
    }
    int maxRows = job.route.method.maxRows;
    if (rows < 1 || rows > maxRows) {
      throw new IllegalArgumentException(
          "%s runs in batches: send tensors that all have the same first dimension, from 1 to %d, not %s"
              .formatted(job.route, maxRows, job.request));
    }
    Map<String, String> metadata = new LinkedHashMap<>(job.request.metadata());
    metadata.remove(ServiceKeys.REQUEST);
    job.shape = new Shape(job.route, specs, metadata);
    job.rows = rows;
  }

  /** A copy of the requests, one after another. */
  static TensorMessage join(TensorPool pool, List<Job> jobs) {
    Job first = jobs.get(0);
    TensorMessage.Builder batch = TensorMessage.builder();
    requireNonNull(first.shape).metadata().forEach(batch::metadata);
    List<Tensor> joined = new ArrayList<>();
    try {
      for (Map.Entry<String, Tensor> entry : first.request.tensors().entrySet()) {
        List<Tensor> parts = jobs.stream().map(job -> job.request.tensor(entry.getKey())).toList();
        Tensor whole = pool.on(entry.getValue().device()).stackRows(parts);
        joined.add(whole);
        batch.add(entry.getKey(), whole);
      }
      return batch.build();
    } catch (RuntimeException e) {
      joined.forEach(Tensor::close);
      throw e;
    }
  }

  /** Each job's reply, with no copy. {@code result} stays the caller's. */
  static List<TensorMessage> split(TensorMessage result, List<Job> jobs) {
    long[] rows = jobs.stream().mapToLong(job -> job.rows).toArray();
    long allRows = Arrays.stream(rows).sum();
    Map<String, List<Tensor>> parts = new LinkedHashMap<>();
    List<TensorMessage> replies = new ArrayList<>();
    try {
      for (Map.Entry<String, Tensor> entry : result.tensors().entrySet()) {
        Tensor whole = entry.getValue();
        if (whole.spec().rank() == 0 || whole.spec().dimension(0) != allRows) {
          throw new IllegalStateException(
              "the reply's tensor %s is %s, but needs the batch's %d rows as its first dimension"
                  .formatted(Text.quote(entry.getKey()), whole.spec(), allRows));
        }
        parts.put(
            entry.getKey(), rows.length == 1 ? List.of(whole.share()) : whole.splitRows(rows));
      }
      for (Job job : jobs) {
        TensorMessage.Builder reply = TensorMessage.builder();
        result.metadata().forEach(reply::metadata);
        parts.forEach((name, each) -> reply.add(name, each.get(replies.size())));
        replies.add(Requests.reply(job.request, reply.build()));
      }
      return replies;
    } catch (RuntimeException e) {
      replies.forEach(TensorMessage::close);
      parts.values().forEach(each -> each.forEach(Tensor::close));
      throw e;
    }
  }
}
