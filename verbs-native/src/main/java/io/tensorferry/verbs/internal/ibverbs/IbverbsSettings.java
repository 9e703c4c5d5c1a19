package io.tensorferry.verbs.internal.ibverbs;

import java.util.List;
import java.util.regex.Pattern;

/**
 * The settings under {@code tensorferry.ibverbs}.
 *
 * @param devices each {@code name} or {@code name:port}; empty for all
 * @param gidIndex the slot of the port's GID table, or -1 to choose
 * @param partitionKey the P_Key's value, not its index
 * @param timeout a packet is sent again after 4.096 microseconds times 2 to this power
 * @param retryCount how often it is sent again before the queue pair fails
 */
public record IbverbsSettings(
    List<String> devices,
    int gidIndex,
    int trafficClass,
    int serviceLevel,
    int partitionKey,
    int timeout,
    int retryCount) {
  static final int CHOOSE_GID = -1;
  static final int MAX_GID_INDEX = 255;
  static final int DEFAULT_PARTITION_KEY = 0xffff;

  private static final Pattern DEVICE = Pattern.compile("[\\w.-]{1,63}(:[1-9]\\d{0,2})?");

  /** Throws {@link IllegalArgumentException}, naming the setting, for a value out of range. */
  public IbverbsSettings {
    devices = List.copyOf(devices);
    for (int i = 0; i < devices.size(); i++) {
      if (!DEVICE.matcher(devices.get(i)).matches()) {
        throw new IllegalArgumentException(
            "entry "
                + (i + 1)
                + " of tensorferry.ibverbs.devices must look like mlx5_0 or mlx5_0:1");
      }
    }
    checkRange("gid-index", gidIndex, CHOOSE_GID, MAX_GID_INDEX);
    checkRange("traffic-class", trafficClass, 0, 255);
    checkRange("service-level", serviceLevel, 0, 15);
    checkRange("partition-key", partitionKey, 1, 0xffff);
    checkRange("timeout", timeout, 1, 31); // The device reads 0 as "wait for ever".
    checkRange("retry-count", retryCount, 0, 7);
  }

  private static void checkRange(String setting, int value, int min, int max) {
    if (value < min || value > max) {
      throw new IllegalArgumentException(
          "tensorferry.ibverbs."
              + setting
              + " is "
              + value
              + ", but must be from "
              + min
              + " to "
              + max);
    }
  }
}
