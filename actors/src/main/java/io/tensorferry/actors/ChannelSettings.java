package io.tensorferry.actors;

import com.typesafe.config.Config;
import com.typesafe.config.ConfigFactory;
import com.typesafe.config.ConfigValueFactory;
import io.tensorferry.actors.internal.config.ChannelConfig;
import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.actors.internal.config.UnknownSettings;
import io.tensorferry.actors.internal.security.Credentials;
import io.tensorferry.actors.internal.security.Secret;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.Text;
import io.tensorferry.tensors.TensorDevice;
import java.nio.file.Path;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import javax.net.ssl.SSLContext;
import org.jspecify.annotations.Nullable;

/**
 * The settings of one channel, or of every channel that a listener accepts. Start from {@link
 * Tensorferry#settings}. Immutable, and safe on any thread: each {@code with} method returns a
 * copy, and throws {@link IllegalArgumentException} on a bad value.
 */
public final class ChannelSettings {
  final ChannelConfig values;
  final Credentials credentials;

  private final Config config;

  ChannelSettings(Config config, Map<String, String> metadata) {
    this(config, metadata, Credentials.Supplied.NOTHING, null, TensorDevice.host());
  }

  private ChannelSettings(
      Config config,
      Map<String, String> metadata,
      Credentials.Supplied supplied,
      @Nullable Credentials earlier,
      TensorDevice knownDevice) {
    this.config = config;

    SettingsReader read = new SettingsReader(config, "tensorferry.channel.");
    credentials = new Credentials(read, supplied, earlier);
    values = new ChannelConfig(read, metadata, knownDevice);
  }

  /**
   * Uses {@code shm}, {@code ibverbs} or {@code tcp} with no fall-back, or with {@code auto} the
   * best that works.
   */
  public ChannelSettings withProvider(String provider) {
    return with("providers", provider.equals("auto") ? ChannelConfig.PROVIDERS : List.of(provider));
  }

  public ChannelSettings withReceiveMode(ReceiveMode mode) {
    return with("receive-mode", mode.name());
  }

  /**
   * The device on which the pool holds what arrives. Memory that a receiver supplies may lie on
   * any.
   */
  public ChannelSettings withReceiveDevice(TensorDevice receiving) {
    Config named =
        config.withValue("receive-device", ConfigValueFactory.fromAnyRef(receiving.name()));
    return new ChannelSettings(
        named, values.metadata, credentials.supplied, credentials, receiving);
  }

  /** The pool memory that received messages may hold before the sender is stopped. */
  public ChannelSettings withBudget(long bytes) {
    return with("budget", bytes);
  }

  /**
   * Checks all that crosses the channel, in both directions, with CRC32C. It is enough that one end
   * asks. A mismatch ends the channel as {@link CloseReason.Kind#CORRUPTED}.
   */
  public ChannelSettings withChecksums(boolean required) {
    return with("checksums", required);
  }

  /**
   * Text that the peer sees before anything is accepted or sent, such as a tenant. At most 128
   * entries and 16 KiB.
   */
  public ChannelSettings withMetadata(Map<String, String> entries) {
    Map<String, String> copy = Collections.unmodifiableMap(new LinkedHashMap<>(entries));
    long bytes =
        copy.entrySet().stream()
            .mapToLong(entry -> Text.utf8Length(entry.getKey()) + Text.utf8Length(entry.getValue()))
            .sum();
    if (bytes > Limits.MAX_HELLO_METADATA_BYTES || copy.size() > Limits.MAX_HELLO_ENTRIES) {
      throw new IllegalArgumentException(
          "hello metadata is above the limit of "
              + Limits.MAX_HELLO_ENTRIES
              + " entries or "
              + Limits.MAX_HELLO_METADATA_BYTES
              + " bytes: send it in a message");
    }
    return new ChannelSettings(config, copy, credentials.supplied, credentials, values.device);
  }

  /** What {@link #withMetadata} has set. */
  public Map<String, String> metadata() {
    return values.metadata;
  }

  /**
   * Has both ends prove that they hold this secret, less any white space around it. That keeps
   * strangers out, but only TLS protects later bytes from someone on the path.
   */
  public ChannelSettings withSecret(String secret) {
    return replaceSecrets("", List.of(Secret.of(secret)));
  }

  /**
   * Like {@link #withSecret}, for a rotation: a listener accepts both, a dialler uses the first.
   */
  public ChannelSettings withSecrets(String first, String second) {
    return replaceSecrets("", List.of(Secret.of(first), Secret.of(second)));
  }

  /** Like {@link #withSecret}, with what the file holds at each handshake. */
  public ChannelSettings withSecretFile(Path file) {
    return replaceSecrets(nameOf(file), List.of());
  }

  /**
   * Uses mutual TLS 1.3, with what these PEM files hold at each handshake. The setting {@code
   * tls-peer-names} says which name the peer's certificate must have.
   *
   * @param chain this end's certificate, and then any that lead to its authority
   * @param key its private key, unencrypted
   * @param authorities the certificates that this end trusts
   */
  public ChannelSettings withTls(Path chain, Path key, Path authorities) {
    return replaceTls(nameOf(chain), nameOf(key), nameOf(authorities), null);
  }

  /** Like {@link #withTls(Path, Path, Path)}, with the key and the trust of {@code context}. */
  public ChannelSettings withTls(SSLContext context) {
    return replaceTls("", "", "", Objects.requireNonNull(context, "context"));
  }

  /**
   * For dialling a host's addresses one by one. Where TLS would demand the address in the peer's
   * certificate, it demands {@code host} instead.
   */
  public ChannelSettings forAddressesOf(String host) {
    return credentials.demandsDialledHost() ? with("tls-peer-names", List.of(host)) : this;
  }

  /** Whether these have TLS with neither {@code tls-peer-names} nor a shared secret. */
  public boolean admitsAnyTrustedCertificate() {
    return credentials.demandsDialledHost() && !credentials.usesSecret();
  }

  /** Overrides any settings of {@code tensorferry.channel}, named without that prefix. */
  public ChannelSettings withOverrides(Config overrides) {
    UnknownSettings.refuseInOverrides(overrides.withFallback(config).resolve());
    return with(overrides, credentials.supplied);
  }

  ChannelSettings withoutTls() {
    return replaceTls("", "", "", null);
  }

  private ChannelSettings with(String key, Object value) {
    return with(ConfigValueFactory.fromAnyRef(value).atPath(key), credentials.supplied);
  }

  private ChannelSettings replaceSecrets(String file, List<Secret> secrets) {
    return with(
        ConfigFactory.parseMap(Map.of(Credentials.SECRET_FILE, file)),
        new Credentials.Supplied(secrets, credentials.supplied.context()));
  }

  private ChannelSettings replaceTls(
      String chain, String key, String ca, @Nullable SSLContext context) {
    return with(
        ConfigFactory.parseMap(
            Map.of(Credentials.TLS_CERT, chain, Credentials.TLS_KEY, key, Credentials.TLS_CA, ca)),
        new Credentials.Supplied(credentials.supplied.secrets(), context));
  }

  private ChannelSettings with(Config overrides, Credentials.Supplied supplied) {
    return new ChannelSettings(
        overrides.withFallback(config).resolve(),
        values.metadata,
        supplied,
        credentials,
        values.device);
  }

  /** An empty name would turn the check off. */
  private static String nameOf(Path file) {
    if (file.toString().isEmpty()) {
      throw new IllegalArgumentException("the path of a secret or PEM file is empty");
    }
    return file.toString();
  }
}
