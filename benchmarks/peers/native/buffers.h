/* A native driver's own memory: touched beforehand, in huge pages. */
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20, CACHE_LINE = 64, MAX_FREE = 256 };

/* Posted buffers are used in turn. Otherwise the one that was put back last is taken first, since it
 * is the likeliest to be in a cache. */
typedef struct {
  bool in_turn;
  size_t stride;
  uint64_t count, taken, free_count;
  char *first, *free[MAX_FREE];
} buffers;

static inline void require(bool ok, const char *what) {
  if (ok) return;
  fprintf(stderr, "failed: %s\n", what);
  _exit(1);
}

static inline size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static inline char *touched(size_t bytes) {
  void *p;
  bytes = round_up(bytes, HUGE_PAGE);
  require(posix_memalign(&p, HUGE_PAGE, bytes) == 0, "allocate buffers");
  madvise(p, bytes, MADV_HUGEPAGE);
  return (char *)memset(p, 0x5a, bytes);
}

/* A driver may set its library's allocator here, before it creates its workload. */
static char *(*allocate_buffers)(size_t bytes) = touched;

/* The count is a power of two. */
static inline void buffers_create(buffers *b, uint64_t count, size_t bytes, bool in_turn) {
  b->in_turn = in_turn;
  b->stride = round_up(bytes, CACHE_LINE);
  b->count = b->free_count = count;
  b->first = allocate_buffers(count * b->stride);
  for (uint64_t i = 0; i < count; i++) b->free[i] = b->first + i * b->stride;
}

static inline char *buffers_take(buffers *b) {
  if (b->in_turn) return b->first + (b->taken++ & (b->count - 1)) * b->stride;
  /* An acknowledgement can overtake a library's word that it is done with a buffer. */
  return b->free_count ? b->free[--b->free_count] : allocate_buffers(b->stride);
}

static inline void buffers_put(buffers *b, const char *buffer) {
  if (b->in_turn) return;
  require(b->free_count < MAX_FREE, "put a buffer back");
  b->free[b->free_count++] = (char *)buffer;
}
