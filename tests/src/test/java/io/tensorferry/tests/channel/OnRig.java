package io.tensorferry.tests.channel;

/**
 * A part of the channel suite. The parts are interfaces so that they can share one actor system.
 */
interface OnRig {
  Rig rig();
}
