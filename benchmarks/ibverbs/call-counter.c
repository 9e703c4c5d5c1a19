// Counts the calls that a process makes into the real libibverbs, and passes each one on.
// Loaded in that library's place and linked against it, so every other symbol is the real one.
#include <dlfcn.h>
#include <infiniband/verbs.h>

#undef ibv_reg_mr

// NativeCalls.java reads these, in this order.
enum { POST_SEND, SENDS, INLINE_SENDS, POST_RECV, RECEIVES, POLL, COMPLETIONS, EMPTY_POLL, EVENT, REG_MR, COUNTERS };
_Atomic long call_counts[COUNTERS];

static struct ibv_context_ops driver;  // Every device must have the same driver.

#define REAL(name) ((__typeof__(&name))dlsym(dlopen("libibverbs.so.1", RTLD_NOW), #name))

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *chain, struct ibv_send_wr **refused) {
  call_counts[POST_SEND]++;
  for (struct ibv_send_wr *request = chain; request; request = request->next) {
    call_counts[SENDS]++;
    call_counts[INLINE_SENDS] += (request->send_flags & IBV_SEND_INLINE) != 0;
  }
  return driver.post_send(pair, chain, refused);
}

static int post_recv(struct ibv_qp *pair, struct ibv_recv_wr *chain, struct ibv_recv_wr **refused) {
  call_counts[POST_RECV]++;
  for (struct ibv_recv_wr *request = chain; request; request = request->next) call_counts[RECEIVES]++;
  return driver.post_recv(pair, chain, refused);
}

static int poll_cq(struct ibv_cq *queue, int capacity, struct ibv_wc *completions) {
  int count = driver.poll_cq(queue, capacity, completions);
  call_counts[count > 0 ? POLL : EMPTY_POLL]++;
  if (count > 0) call_counts[COMPLETIONS] += count;
  return count;
}

static int req_notify_cq(struct ibv_cq *queue, int solicited_only) {
  call_counts[EVENT]++;
  return driver.req_notify_cq(queue, solicited_only);
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
  struct ibv_context *context = REAL(ibv_open_device)(device);
  if (context) {
    driver = context->ops;
    context->ops.post_send = post_send;
    context->ops.post_recv = post_recv;
    context->ops.poll_cq = poll_cq;
    context->ops.req_notify_cq = req_notify_cq;
  }
  return context;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **queue, void **tag) {
  call_counts[EVENT]++;
  return REAL(ibv_get_cq_event)(channel, queue, tag);
}

void ibv_ack_cq_events(struct ibv_cq *queue, unsigned count) {
  call_counts[EVENT]++;
  REAL(ibv_ack_cq_events)(queue, count);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *address, size_t bytes, int access) {
  call_counts[REG_MR]++;
  return REAL(ibv_reg_mr)(domain, address, bytes, access);
}
