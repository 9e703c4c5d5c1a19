package io.tensorferry.actors;

/** What arrived is not what was sent. */
final class CorruptedException extends RuntimeException {
  CorruptedException(String what, String nic) {
    super(
        what
            + " failed its checksum on "
            + nic
            + ": check the path and both hosts' memory, and that nothing writes to a tensor"
            + " while it is being sent or received");
  }
}
