package io.tensorferry.actors;

/** Reaches the form of shm that only a Python peer asks for. */
public final class SocketForm {
  private SocketForm() {}

  public static void require(Tensorferry ferry) {
    ferry.services().fabrics.requiresSocket = true;
  }
}
