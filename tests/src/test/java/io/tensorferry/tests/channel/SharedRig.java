package io.tensorferry.tests.channel;

import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.TestInstance;

/** One actor system, on {@code tcp} unless a test says otherwise, for all of a class's tests. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
abstract class SharedRig {
  Rig rig;

  @BeforeAll
  void start() {
    rig = new Rig("tcp", "");
  }

  @AfterEach
  void nothingLeaks() {
    rig.finishTest();
  }

  @AfterAll
  void terminate() {
    rig.close();
  }
}
