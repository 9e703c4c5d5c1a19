package io.tensorferry.actors.internal.scope;

/** What arrived is not what was sent. */
public final class CorruptedException extends RuntimeException {
  public CorruptedException(String what, String nic) {
    super(
        what
            + " failed its checksum on "
            + nic
            + ": check the path and both hosts' memory, and that nothing writes to a tensor"
            + " while it is being sent or received");
  }
}
