package io.tensorferry.actors.internal.scope;

import static java.util.Objects.requireNonNull;

import org.jspecify.annotations.Nullable;

/** A queue whose items are numbered from 0 as they are added, and can be found by number. */
public final class NumberedRing<T> {
  private @Nullable Object[] items = new Object[16];
  private long first;
  private long end;

  /** The number of the oldest item, which is also how many have been removed. */
  public long first() {
    return first;
  }

  /** The number that the next item gets. */
  public long end() {
    return end;
  }

  public boolean isEmpty() {
    return first == end;
  }

  public void add(T item) {
    if (end - first == items.length) {
      @Nullable Object[] grown = new Object[2 * items.length];
      for (long number = first; number < end; number++) {
        grown[(int) number & (grown.length - 1)] = get(number);
      }
      items = grown;
    }
    items[slot(end++)] = item;
  }

  /** The item with a number from {@link #first} to before {@link #end}. */
  @SuppressWarnings("unchecked")
  public T get(long number) {
    return (T) requireNonNull(items[slot(number)]);
  }

  public T removeFirst() {
    T item = get(first);
    items[slot(first++)] = null;
    return item;
  }

  private int slot(long number) {
    return (int) number & (items.length - 1);
  }
}
