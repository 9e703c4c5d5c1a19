package io.tensorferry.cli.files;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import java.util.Map;
import picocli.CommandLine.Option;

/** The {@code --no-checksums} option, as a picocli mixin. */
final class ChecksumOption {
  @Option(
      names = "--no-checksums",
      description = "Skip the CRC32C check of what is sent, if the other end skips it too.")
  private boolean skip;

  Config defaults() {
    return ConfigFactory.parseMap(Map.of("tensorferry.channel.checksums", !skip));
  }
}
