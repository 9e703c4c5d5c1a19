package io.tensorferry.tests.gpu;

/** What every GPU does, as seen through the public API. */
public abstract class DeviceContract {
  /** Such as {@code cuda:0}. Its runtime is ready once the subclass's set-up has run. */
  protected abstract String deviceName();

  /** Starts work on that device, as a user would. */
  protected abstract HeldWork hold();
}
