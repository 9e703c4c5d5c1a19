package io.tensorferry.tests.channel;

import io.tensorferry.tests.verbs.Rdma;
import net.jqwik.api.Tag;
import net.jqwik.api.lifecycle.AddLifecycleHook;
import net.jqwik.api.lifecycle.LifecycleContext;
import net.jqwik.api.lifecycle.PropagationMode;
import net.jqwik.api.lifecycle.SkipExecutionHook;
import org.opentest4j.TestAbortedException;

@Tag("rdma")
@AddLifecycleHook(
    value = IbverbsModelTest.NeedsDevices.class,
    propagateTo = PropagationMode.ALL_DESCENDANTS)
class IbverbsModelTest extends ModelSuite {
  IbverbsModelTest() {
    super("ibverbs", 8);
  }

  /** In a property, a failed assumption would discard one try rather than skip the test. */
  static final class NeedsDevices implements SkipExecutionHook {
    @Override
    public SkipResult shouldBeSkipped(LifecycleContext context) {
      try {
        Rdma.assumeDevices(2);
        return SkipResult.doNotSkip();
      } catch (TestAbortedException e) {
        return SkipResult.skip(e.getMessage());
      }
    }
  }
}
