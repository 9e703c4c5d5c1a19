/* What the work "fresh" writes and reads: word i is seed + i, and any bytes after the last word are
 * the seed's lowest. A sum of them all checks it. Buffers start on a multiple of 8. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

void fresh_write(char *data, size_t bytes, uint64_t seed) {
  uint64_t *words = (uint64_t *)data;
  for (size_t i = 0; i < bytes / 8; i++) words[i] = seed + i;
  for (size_t at = bytes / 8 * 8; at < bytes; at++) data[at] = (char)seed;
}

bool fresh_is_in(const char *data, size_t bytes, uint64_t seed) {
  const uint64_t *words = (const uint64_t *)data;
  uint64_t sum = 0, count = bytes / 8, quarter = count / 4;
  /* Four quarters side by side, as in FreshData.java: one stream leaves the memory idle. */
  for (size_t i = 0; i < quarter; i++)
    sum += words[i] + words[i + quarter] + words[i + 2 * quarter] + words[i + 3 * quarter];
  for (size_t i = 4 * quarter; i < count; i++) sum += words[i];
  for (size_t at = count * 8; at < bytes; at++) sum += data[at] ^ (char)seed;
  return sum == seed * count + count * (count - 1) / 2;
}
