package io.tensorferry.verbs.internal.memory;

import static java.lang.invoke.MethodType.methodType;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import org.jspecify.annotations.Nullable;

/**
 * A {@code MemorySegment} whose arena cannot close until this is detached, as during the JDK's own
 * asynchronous I/O. We compile for JDK 17, which has no such type, and no JDK has a public call
 * that holds an arena. So this goes through handles, and refuses segments where one is missing.
 */
final class HeldSegment implements Memory.Attachment {
  private static final String TYPE = "java.lang.foreign.MemorySegment";
  private static final @Nullable Calls CALLS = findCalls();

  final Object segment;
  final long address;
  final long length;
  final boolean writable;

  private final Object scope;
  private final MethodHandle release;
  private boolean held = true;

  /** Each takes a segment or its scope. */
  private record Calls(
      Class<?> type,
      MethodHandle isNative,
      MethodHandle isReadOnly,
      MethodHandle address,
      MethodHandle byteSize,
      MethodHandle scope,
      MethodHandle ownerThread,
      MethodHandle acquire,
      MethodHandle release) {}

  private HeldSegment(Object segment, Calls calls) throws Throwable {
    if (!(boolean) calls.isNative.invoke(segment)) {
      throw new IllegalArgumentException(
          "the segment is on the heap: allocate it from an arena, or use TensorPool.copyOf");
    }
    this.segment = segment;
    address = (long) calls.address.invoke(segment);
    length = (long) calls.byteSize.invoke(segment);
    writable = !(boolean) calls.isReadOnly.invoke(segment);
    scope = calls.scope.invoke(segment);
    release = calls.release;
    if (calls.ownerThread.invoke(scope) != null) {
      throw new IllegalArgumentException(
          "the memory's arena is confined to one thread, and channels use it from others: allocate"
              + " it from Arena.ofShared(), or use TensorPool.copyOf");
    }
    try {
      calls.acquire.invoke(scope);
    } catch (IllegalStateException e) {
      throw new IllegalArgumentException(
          "the memory's arena is closed: close it only after its tensors", e);
    }
  }

  /** Holds the segment, or throws {@link IllegalArgumentException}. */
  static HeldSegment of(Object segment) {
    Calls calls = CALLS;
    if (calls != null && calls.type.isInstance(segment)) {
      try {
        return new HeldSegment(segment, calls);
      } catch (Throwable e) {
        throw unchecked(e);
      }
    }
    String name = segment.getClass().getTypeName();
    throw new IllegalArgumentException(
        name.startsWith("jdk.internal.foreign.")
            ? "this JDK gives no way to keep a MemorySegment's arena open: use JDK 22 to 25, or"
                + " TensorPool.copyOf"
            : "a "
                + name
                + " cannot be wrapped: pass a MemorySegment or a direct ByteBuffer, such as a"
                + " buffer's nioBuffer(), or use TensorPool.copyOf");
  }

  /** A second call does nothing, but returns only once the arena can close. */
  @Override
  public synchronized void detach() {
    if (held) {
      held = false;
      try {
        release.invoke(scope);
      } catch (Throwable e) {
        throw unchecked(e);
      }
    }
  }

  private static @Nullable Calls findCalls() {
    if (Runtime.version().feature() < 22) {
      return null;
    }
    try {
      Class<?> type = Class.forName(TYPE);
      Class<?> session = Class.forName("jdk.internal.foreign.MemorySessionImpl");
      MethodHandles.Lookup lookup = RawMemory.lookupOfJdk();
      return new Calls(
          type,
          lookup.findVirtual(type, "isNative", methodType(boolean.class)),
          lookup.findVirtual(type, "isReadOnly", methodType(boolean.class)),
          lookup.findVirtual(type, "address", methodType(long.class)),
          lookup.findVirtual(type, "byteSize", methodType(long.class)),
          lookup.findVirtual(type, "scope", methodType(Class.forName(TYPE + "$Scope"))),
          lookup.findVirtual(session, "ownerThread", methodType(Thread.class)),
          lookup.findVirtual(session, "acquire0", methodType(void.class)),
          lookup.findVirtual(session, "release0", methodType(void.class)));
    } catch (ReflectiveOperationException e) {
      return null;
    }
  }

  private static RuntimeException unchecked(Throwable thrown) {
    if (thrown instanceof Error error) {
      throw error;
    }
    return thrown instanceof RuntimeException e ? e : new IllegalStateException(thrown);
  }
}
