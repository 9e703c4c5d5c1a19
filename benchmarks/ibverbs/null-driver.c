// Stands in for libibverbs with one device that moves no data: a post walks its chain and queues a
// successful completion for each request, and a poll copies those out. For one thread.
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEPTH = 4096 };

struct queue {
  struct ibv_cq public;
  unsigned posted, polled;
  struct ibv_wc ring[DEPTH];
};

static void complete(struct ibv_cq *cq, uint64_t id, enum ibv_wc_opcode opcode) {
  struct queue *queue = (struct queue *)cq;
  queue->ring[queue->posted++ % DEPTH] = (struct ibv_wc){.wr_id = id, .opcode = opcode, .wc_flags = IBV_WC_WITH_IMM};
}

static int post_send(struct ibv_qp *pair, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
  for (; request; request = request->next) complete(pair->send_cq, request->wr_id, IBV_WC_SEND);
  return 0;
}

static int post_recv(struct ibv_qp *pair, struct ibv_recv_wr *request, struct ibv_recv_wr **refused) {
  for (; request; request = request->next) complete(pair->recv_cq, request->wr_id, IBV_WC_RECV);
  return 0;
}

static int poll_cq(struct ibv_cq *cq, int capacity, struct ibv_wc *out) {
  struct queue *queue = (struct queue *)cq;
  int count = 0;
  while (count < capacity && queue->polled != queue->posted) out[count++] = queue->ring[queue->polled++ % DEPTH];
  return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only) { return 0; }

static struct ibv_device device = {.transport_type = IBV_TRANSPORT_IB};
static struct ibv_device *devices[] = {&device, NULL};
static struct ibv_context context = {
    .ops = {.post_send = post_send, .post_recv = post_recv, .poll_cq = poll_cq, .req_notify_cq = req_notify_cq}};
static struct ibv_pd domain;
static struct ibv_mr region;
static struct ibv_comp_channel channel;

struct ibv_device **ibv_get_device_list(int *count) {
  *count = 1;
  return devices;
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
  context.async_fd = eventfd(0, 0);
  channel.fd = eventfd(0, 0);
  return &context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *out) {
  *out = (struct ibv_device_attr){.phys_port_cnt = 1, .max_qp_wr = DEPTH, .max_cqe = DEPTH, .max_sge = 16};
  return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compatible) {
  struct ibv_port_attr *out = (struct ibv_port_attr *)compatible;
  out->state = IBV_PORT_ACTIVE;
  out->link_layer = IBV_LINK_LAYER_INFINIBAND;
  out->active_mtu = IBV_MTU_4096;
  out->max_msg_sz = 1 << 30;
  out->lid = out->gid_tbl_len = out->pkey_tbl_len = 1;
  return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index, struct ibv_gid_entry *out,
                      uint32_t flags, size_t bytes) {
  *out = (struct ibv_gid_entry){.gid.raw = {0xfe, 0x80, [15] = 1}, .gid_type = IBV_GID_TYPE_IB};
  return 0;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
  *key = 0xffff;
  return 0;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *tag, struct ibv_comp_channel *channel,
                             int vector) {
  return calloc(1, sizeof(struct queue));
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted) {
  struct ibv_qp *pair = calloc(1, sizeof *pair);
  pair->send_cq = wanted->send_cq;
  pair->recv_cq = wanted->recv_cq;
  return pair;
}

int ibv_destroy_cq(struct ibv_cq *cq) { return free(cq), 0; }
int ibv_destroy_qp(struct ibv_qp *pair) { return free(pair), 0; }
void ibv_free_device_list(struct ibv_device **list) {}
const char *ibv_get_device_name(struct ibv_device *device) { return "null0"; }
int ibv_close_device(struct ibv_context *context) { return 0; }
struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) { return &domain; }
int ibv_dealloc_pd(struct ibv_pd *domain) { return 0; }
struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *address, size_t bytes, int access) { return &region; }
int ibv_dereg_mr(struct ibv_mr *region) { return 0; }
struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context) { return &channel; }
int ibv_destroy_comp_channel(struct ibv_comp_channel *channel) { return 0; }
int ibv_modify_qp(struct ibv_qp *pair, struct ibv_qp_attr *attributes, int mask) { return 0; }
int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **tag) { return errno = EAGAIN, -1; }
void ibv_ack_cq_events(struct ibv_cq *cq, unsigned count) {}
int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event) { return errno = EAGAIN, -1; }
void ibv_ack_async_event(struct ibv_async_event *event) {}
