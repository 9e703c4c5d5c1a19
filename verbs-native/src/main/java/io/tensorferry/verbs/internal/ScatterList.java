package io.tensorferry.verbs.internal;

import io.tensorferry.verbs.internal.memory.Memory;

/** The ranges of one work request. The caller keeps their memory reachable until it completes. */
public final class ScatterList {
  private final long[] addresses;
  private final int[] lengths;
  private final int[] keys;
  private int size;
  private long totalBytes;
  private boolean allocated;

  public ScatterList(int capacity) {
    addresses = new long[capacity];
    lengths = new int[capacity];
    keys = new int[capacity];
  }

  public ScatterList clear() {
    size = 0;
    totalBytes = 0;
    allocated = false;
    return this;
  }

  /** Adds a range of at least one byte, which lies in the region with that key. */
  public ScatterList add(long address, int bytes, int localKey) {
    addresses[size] = address;
    lengths[size] = bytes;
    keys[size++] = localKey;
    totalBytes += bytes;
    return this;
  }

  /** Says whether every range lies in {@linkplain Memory#isAllocated allocated} memory. */
  public ScatterList setAllocated(boolean all) {
    allocated = all;
    return this;
  }

  public boolean isAllocated() {
    return allocated;
  }

  public int size() {
    return size;
  }

  public long totalBytes() {
    return totalBytes;
  }

  public long address(int index) {
    return addresses[index];
  }

  public int length(int index) {
    return lengths[index];
  }

  public int localKey(int index) {
    return keys[index];
  }
}
