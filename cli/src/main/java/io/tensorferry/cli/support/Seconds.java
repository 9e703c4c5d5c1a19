package io.tensorferry.cli.support;

import com.typesafe.config.ConfigFactory;
import java.util.Map;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads a duration as a setting has it. */
public final class Seconds implements ITypeConverter<Double> {
  @Override
  public Double convert(String text) {
    if (!text.matches("0+(\\.0*)?|[0-9]*\\.?[0-9]+ ?(ns|us|ms|s|m)")) {
      throw new TypeConversionException(
          "'" + text + "' is not a number with a unit, as in 3s or 500ms");
    }
    return ConfigFactory.parseMap(Map.of("time", text)).getDuration("time").toNanos() / 1e9;
  }
}
