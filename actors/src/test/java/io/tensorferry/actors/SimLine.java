package io.tensorferry.actors;

/** One direction of an ordered connection, with seeded delays. */
final class SimLine {
  private final SimWorld world;
  private long lastArrivalNs;

  SimLine(SimWorld world) {
    this.world = world;
  }

  void carry(Runnable arrival) {
    lastArrivalNs = Math.max(lastArrivalNs, world.nowNs + world.jitterNs());
    world.timers.schedule(world.nowNs, lastArrivalNs - world.nowNs, arrival);
  }
}
