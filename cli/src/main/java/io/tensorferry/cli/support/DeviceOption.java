package io.tensorferry.cli.support;

import io.tensorferry.actors.ChannelSettings;
import io.tensorferry.tensors.TensorDevice;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Option;
import picocli.CommandLine.TypeConversionException;

/** The {@code --device} option, as a picocli mixin. */
public final class DeviceOption {
  @Option(
      names = "--device",
      paramLabel = "D",
      converter = Spelling.class,
      description = "Where the tensors lie at this end: host (the default), cuda:N or hsa:N.")
  private @Nullable String name;

  /** Throws with the cause if there is no such device. */
  public TensorDevice find() {
    return name == null ? TensorDevice.host() : TensorDevice.named(name);
  }

  /** For a receiver. Without the option, the configured device stays as it is. */
  public ChannelSettings applyTo(ChannelSettings settings) {
    return name == null ? settings : settings.withReceiveDevice(find());
  }

  /** For a second process. */
  public String argument() {
    return "--device=" + find().name();
  }

  /** A misspelt name is wrong usage, while a missing device is a failure. */
  static final class Spelling implements ITypeConverter<String> {
    @Override
    public String convert(String text) {
      if (!text.matches("(?i)host|cpu|(cuda|hsa):[0-9]{1,4}")) {
        throw new TypeConversionException(
            "'" + text + "' is not host, cuda:N or hsa:N, as in cuda:0");
      }
      return text;
    }
  }
}
