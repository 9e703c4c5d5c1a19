package io.tensorferry.cli.support;

import static java.util.Objects.requireNonNull;

import com.typesafe.config.ConfigFactory;
import io.tensorferry.actors.ChannelSettings;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Spec;

/** The options for a shared secret and TLS, as a picocli mixin. Each is named after its setting. */
public final class SecurityOptions {
  private static final String SECRET_VARIABLE = "TENSORFERRY_SECRET";
  private static final String SECRET_FILE = "secret-file";
  private static final String PEER_NAMES = "tls-peer-names";
  private static final int REPLACEMENT_CHARACTER = 0xfffd;

  private final Map<String, Object> overrides = new LinkedHashMap<>();

  @Spec(Spec.Target.MIXEE)
  @Nullable CommandSpec command;

  @Option(
      names = "--secret-file",
      paramLabel = "FILE",
      description = "A secret that both ends hold (default: TENSORFERRY_SECRET, if set).")
  void secretFile(Path file) {
    putFile(SECRET_FILE, file);
  }

  @Option(
      names = "--second-secret-file",
      paramLabel = "FILE",
      description = "Another secret that a listener accepts, while this file exists.")
  void secondSecretFile(Path file) {
    putFile("second-secret-file", file);
  }

  // Or the complaint about an unknown option would repeat the secret.
  @Option(names = "--secret", hidden = true, arity = "0..1")
  @SuppressWarnings("DoNotCallSuggester") // Only picocli calls it.
  void secret(String unused) {
    throw wrongUsage(
        "other users can read arguments: put the secret in "
            + SECRET_VARIABLE
            + " or a --secret-file");
  }

  @Option(
      names = "--tls-cert",
      paramLabel = "FILE",
      description = "This end's certificate and its chain, in PEM. Turns TLS on.")
  void certificate(Path file) {
    putFile("tls-cert", file);
  }

  @Option(names = "--tls-key", paramLabel = "FILE", description = "Its private key, in PEM.")
  void key(Path file) {
    putFile("tls-key", file);
  }

  @Option(
      names = "--tls-ca",
      paramLabel = "FILE",
      description = "The certificates that this end trusts, in PEM.")
  void authorities(Path file) {
    putFile("tls-ca", file);
  }

  @Option(
      names = "--tls-peer-names",
      paramLabel = "NAME,...",
      description =
          "The peer's certificate must have one of these (default: a listener's must have the host in --to).")
  void peerNames(List<String> lists) {
    // Not split by picocli, for which "$A,$B" with neither set is no name, and so no check.
    List<String> names =
        lists.stream()
            .flatMap(list -> Arrays.stream(list.split(",", -1)))
            .map(String::strip)
            .toList();
    if (names.contains("")) {
      throw wrongUsage("--" + PEER_NAMES + " has an empty name: give each, with commas between");
    }
    overrides.put(PEER_NAMES, names);
  }

  @Option(names = "--tls-allow-ibverbs", description = "Allow unencrypted RDMA under TLS.")
  void allowIbverbs(boolean allowed) {
    overrides.put("tls-allow-ibverbs", allowed);
  }

  @Option(
      names = "--insecure",
      description = "With neither a secret nor TLS, admit other users and other hosts.")
  void insecure(boolean insecure) {
    overrides.put("insecure", insecure);
  }

  /** Before anything starts. */
  public void checkUsage() {
    long files =
        List.of("tls-cert", "tls-key", "tls-ca").stream().filter(overrides::containsKey).count();
    if (files != 0 && files != 3) {
      throw wrongUsage("TLS needs all of --tls-cert, --tls-key and --tls-ca");
    }
    String secret = secretFromEnvironment();
    if (secret != null && secret.isBlank()) {
      throw wrongUsage(SECRET_VARIABLE + " is empty: set it to the secret, or unset it");
    }
    // The JVM reads every byte that it cannot decode as this, so different secrets would be equal.
    if (secret != null && secret.indexOf(REPLACEMENT_CHARACTER) >= 0) {
      throw wrongUsage(SECRET_VARIABLE + " is not text in this locale: use --secret-file");
    }
  }

  public ChannelSettings applyTo(ChannelSettings settings) {
    String secret = secretFromEnvironment();
    return (secret == null ? settings : settings.withSecret(secret))
        .withOverrides(ConfigFactory.parseMap(overrides));
  }

  /** These options again, for a second process. */
  public List<String> arguments() {
    List<String> arguments = new ArrayList<>();
    overrides.forEach(
        (name, value) -> {
          if (value instanceof String file && isPipe(Path.of(file))) {
            throw wrongUsage(
                "--" + name + " is a pipe, which several processes cannot read: name a file");
          }
          for (Object each : value instanceof List<?> list ? list : List.of(value)) {
            arguments.add("--" + name + "=" + each);
          }
        });
    return arguments;
  }

  /** A message of the library, with options in place of the settings that have one. */
  public static String withOptionNames(String message) {
    return message
        .replace(
            "a shared secret (tensorferry.channel.secret-file)",
            "a shared secret (" + SECRET_VARIABLE + " or --secret-file)")
        .replaceAll("tensorferry\\.channel\\.(?=(second-)?secret-file|tls-|insecure)", "--");
  }

  private static boolean isPipe(Path file) {
    return Files.exists(file) && !Files.isRegularFile(file) && !Files.isDirectory(file);
  }

  private @Nullable String secretFromEnvironment() {
    return overrides.containsKey(SECRET_FILE) ? null : System.getenv(SECRET_VARIABLE);
  }

  // An unset shell variable gives an empty name, which as a setting would turn the check off.
  private void putFile(String setting, Path file) {
    if (file.toString().isEmpty()) {
      throw wrongUsage("--" + setting + " is empty: name a file");
    }
    overrides.put(setting, file.toString());
  }

  private ParameterException wrongUsage(String message) {
    return new ParameterException(requireNonNull(command).commandLine(), message);
  }
}
