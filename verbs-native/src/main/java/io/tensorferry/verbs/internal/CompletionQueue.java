package io.tensorferry.verbs.internal;

/**
 * Where work requests come back. Polling is also what moves bytes on {@code shm} and {@code tcp}.
 */
public interface CompletionQueue {
  /**
   * Does a bounded amount of work and reports the completions that are ready. The handler may post,
   * submit and fail queue pairs. On the loop.
   *
   * @return 0 only if no completion was reported and no byte was moved
   */
  int poll(CompletionHandler handler);

  /**
   * Asks for one call of the fabric's {@code wake} once {@link #poll} has work. The caller must
   * poll once more before it sleeps: what was ready before this call need not wake it. A spurious
   * wake is allowed. On the loop.
   */
  void arm();
}
