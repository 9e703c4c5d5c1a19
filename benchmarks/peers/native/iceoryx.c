/* iceoryx: a polled subscriber and a publisher in each process. A new message is written in a loaned
 * chunk and read there. Posted buffers are the application's, so they cost a copy at each end. */
#include <iceoryx_binding_c/log.h>
#include <iceoryx_binding_c/publisher.h>
#include <iceoryx_binding_c/runtime.h>
#include <iceoryx_binding_c/subscriber.h>

#include "workload.h"

static workload work;
static iox_pub_t publisher;
static iox_sub_t subscriber;

static char *loan(workload *w) {
  void *chunk;
  require(iox_pub_loan_aligned_chunk(publisher, &chunk, w->out_bytes, CACHE_LINE) == AllocationResult_SUCCESS, "loan");
  return chunk;
}

static void publish(char *data, size_t bytes) {
  iox_pub_publish_chunk(publisher, work.posted ? memcpy(loan(&work), data, bytes) : data);
}

static void release_chunk(workload *w, const char *chunk) { iox_sub_release_chunk(subscriber, chunk); }

static const char *receive(void) {
  const void *chunk;
  while (iox_sub_take_chunk(subscriber, &chunk) != ChunkReceiveResult_SUCCESS) {}
  if (!work.posted) return chunk;
  char *copy = memcpy(buffers_take(&work.in), chunk, work.in_bytes);
  release_chunk(&work, chunk);
  return copy;
}

/* RouDi owns the shared memory. It ends with ../isolate, and a /tmp of our own keeps its sockets and
 * locks apart from those of any other RouDi. */
static void start_roudi(void) {
  enum { HEADER_ROOM = 2 * CACHE_LINE };
  require(getenv("PEERS_ISOLATED") && system("mount -t tmpfs roudi /tmp") == 0, "run under ../isolate");
  FILE *config = fopen("/tmp/roudi.toml", "w");
  require(config, "write RouDi's configuration");
  const char *pool = "[[segment.mempool]]\nsize = %zu\ncount = %zu\n";
  size_t chunks = work.slots + 4; /* each publisher also keeps its last chunk */
  fputs("[general]\nversion = 1\n[[segment]]\n", config);
  if (work.stream) fprintf(config, pool, (size_t)ACK_BYTES + HEADER_ROOM, 2 * chunks);
  fprintf(config, pool, work.in.stride + HEADER_ROOM, chunks);
  fclose(config);
  /* The runtime waits for it. */
  require(system("iox-roudi --config-file /tmp/roudi.toml --monitoring-mode off --log-level error >&2 &") == 0, "RouDi");
}

int main(int argc, char **argv) {
  work = wl_from_args(argc, argv, publish);
  if (!work.posted) {
    work.take = loan;
    work.release = release_chunk;
  }
  if (!work.client) start_roudi();
  const char *mine = work.client ? "client" : "server", *theirs = work.client ? "server" : "client";
  iox_set_loglevel(Iceoryx_LogLevel_Error);
  iox_runtime_init(mine);

  static iox_pub_storage_t publisher_storage;
  static iox_sub_storage_t subscriber_storage;
  iox_pub_options_t publishing;
  iox_sub_options_t subscribing;
  iox_pub_options_init(&publishing);
  iox_sub_options_init(&subscribing);
  subscribing.queueCapacity = work.slots;
  subscriber = iox_sub_init(&subscriber_storage, "peer", theirs, "data", &subscribing);
  publisher = iox_pub_init(&publisher_storage, "peer", mine, "data", &publishing);
  if (!work.client) announce("roudi");
  while (!iox_pub_has_subscribers(publisher)) usleep(1000);
  for (wl_start(&work);;) wl_received(&work, receive());
}
