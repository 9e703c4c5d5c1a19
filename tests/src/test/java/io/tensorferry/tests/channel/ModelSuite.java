package io.tensorferry.tests.channel;

import net.jqwik.api.Arbitrary;
import net.jqwik.api.EdgeCasesMode;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;
import net.jqwik.api.ShrinkingMode;
import net.jqwik.api.lifecycle.AddLifecycleHook;
import net.jqwik.api.lifecycle.AfterProperty;
import net.jqwik.api.lifecycle.AroundPropertyHook;
import net.jqwik.api.lifecycle.BeforeProperty;
import net.jqwik.api.lifecycle.PropertyExecutionResult;
import net.jqwik.api.lifecycle.PropertyExecutor;
import net.jqwik.api.lifecycle.PropertyLifecycleContext;

/**
 * Random scenarios on a 2 × 2 matrix. The seed fixes what the ends do but not the threads' timing,
 * so failures are not shrunk. For a longer run, set the system properties {@code
 * tensorferry.test.tries} and {@code tensorferry.test.seed}.
 */
abstract class ModelSuite {
  private final String provider;
  private final int tries;
  private Rig rig;

  ModelSuite(String provider, int tries) {
    this.provider = provider;
    this.tries = tries;
  }

  @BeforeProperty
  void start() {
    rig = new Rig(provider, config());
  }

  String config() {
    return Rig.nics(provider, 2);
  }

  @AfterProperty
  void terminate() {
    rig.close();
  }

  @Property(shrinking = ShrinkingMode.OFF, edgeCases = EdgeCasesMode.NONE)
  @AddLifecycleHook(TriesAndSeed.class)
  void everyOperationEndsOnceAndBothEndsAgreeHow(@ForAll("scenarios") Scenario scenario) {
    new ModelRun(rig, scenario).play();
    rig.finishTest();
  }

  @Provide
  Arbitrary<Scenario> scenarios() {
    return Scenario.any();
  }

  static final class TriesAndSeed implements AroundPropertyHook {
    @Override
    public PropertyExecutionResult aroundProperty(
        PropertyLifecycleContext context, PropertyExecutor property) throws Throwable {
      context
          .attributes()
          .setTries(
              Integer.getInteger(
                  "tensorferry.test.tries", ((ModelSuite) context.testInstance()).tries));
      context.attributes().setSeed(System.getProperty("tensorferry.test.seed", "1"));
      return property.execute();
    }
  }
}
