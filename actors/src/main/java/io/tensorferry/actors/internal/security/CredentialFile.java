package io.tensorferry.actors.internal.security;

import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.AccessDeniedException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A secret or PEM file, which is read again for each handshake. No error shows what it holds. Off
 * the loop, and thread-safe.
 */
final class CredentialFile {
  private static final int MAX_BYTES = 1 << 20;

  private final String setting;
  private final String name;

  /** A pipe can be read only once. */
  private byte @Nullable [] piped;

  CredentialFile(String setting, String name) {
    this.setting = setting;
    this.name = name;
  }

  byte[] read() throws IOException {
    return readIfThere().orElseThrow(() -> problem("does not exist: check the path"));
  }

  synchronized Optional<byte[]> readIfThere() throws IOException {
    if (piped != null) {
      return Optional.of(piped);
    }
    byte[] bytes;
    boolean pipe;
    try (InputStream in = Files.newInputStream(Path.of(name))) {
      // Asked this way round, so that a file which is deleted meanwhile is not kept for good.
      pipe = Files.readAttributes(Path.of(name), BasicFileAttributes.class).isOther();
      bytes = in.readNBytes(MAX_BYTES + 1);
    } catch (NoSuchFileException e) {
      return Optional.empty();
    } catch (AccessDeniedException e) {
      throw problem("may not be read by this user: check its permissions");
    } catch (IOException | InvalidPathException e) {
      throw problem("cannot be read: " + e.getMessage());
    }
    if (bytes.length > MAX_BYTES) {
      throw problem("is above the limit of 1 MiB: check the path");
    }
    piped = pipe ? bytes : null;
    return Optional.of(bytes);
  }

  /** {@code what} follows the file's name. */
  IOException problem(String what) {
    return new IOException(this + " " + what);
  }

  /** The text in UTF-8, or in UTF-16 with a byte-order mark as PowerShell saves it, if any. */
  static Optional<String> text(byte[] bytes) {
    int mark = bytes.length < 2 ? 0 : ByteBuffer.wrap(bytes).getChar();
    Charset charset =
        mark == 0xfeff || mark == 0xfffe ? StandardCharsets.UTF_16 : StandardCharsets.UTF_8;
    try {
      String text = charset.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
      return Optional.of(text.startsWith("\ufeff") ? text.substring(1) : text);
    } catch (CharacterCodingException binary) {
      return Optional.empty();
    }
  }

  @Override
  public String toString() {
    return Text.quote(name) + " (tensorferry.channel." + setting + ")";
  }
}
