package io.tensorferry.tensors.internal.format;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.FileChannel;
import java.util.LinkedHashMap;
import java.util.Map;

/** Lists the arrays of an {@code .npz} file. Only their headers are inflated. */
final class NpzReader {
  /** Of all members together, since a header of 1 MiB deflates to 1 KiB. */
  private static final int MAX_HEADER_BYTES = 64 << 20;

  /** Where the Finder's archives keep file attributes. */
  private static final String MACOS_FOLDER = "__MACOSX/";

  private NpzReader() {}

  static Map<String, StoredTensor> list(ListedFile file, FileChannel archive) throws IOException {
    Map<String, StoredTensor> tensors = new LinkedHashMap<>();
    long headerBytes = 0;
    boolean hasArray = false;
    for (ZipMember member : ZipDirectory.read(archive)) {
      boolean isArray = startsWithMagic(member, archive);
      if (!isArray && member.name().startsWith(MACOS_FOLDER)) {
        continue;
      }
      isArray |= NpyHeader.hasSuffix(member.name());
      hasArray |= isArray;
      NpyHeader header = isArray ? headerOf(member, archive) : asBytes(member);
      headerBytes += header.byteSize();
      if (headerBytes > MAX_HEADER_BYTES) {
        throw invalid("its arrays' headers are above the limit of " + MAX_HEADER_BYTES + " bytes");
      }
      String name = NpyHeader.arrayName(member.name());
      if (tensors.put(name, StoredTensor.of(file, header, member::open, true)) != null) {
        throw invalid("it has two arrays named " + Text.quote(name));
      }
    }
    if (!hasArray && !tensors.isEmpty()) {
      throw invalid("it is a zip archive with no array in it");
    }
    return tensors;
  }

  private static boolean startsWithMagic(ZipMember member, FileChannel archive) throws IOException {
    try (ByteSource source = member.open(archive)) {
      return new String(source.readNBytes(NpyHeader.MAGIC.length()), ISO_8859_1)
          .equals(NpyHeader.MAGIC);
    }
  }

  private static NpyHeader headerOf(ZipMember member, FileChannel archive) throws IOException {
    try (ByteSource source = member.open(archive)) {
      return NpyHeader.read(source, member.size());
    } catch (ClosedChannelException interrupted) {
      throw interrupted;
    } catch (IOException e) {
      throw new IOException("its member " + Text.quote(member.name()) + ": " + e.getMessage(), e);
    }
  }

  /** NumPy too gives a member that is no array as its bytes. */
  private static NpyHeader asBytes(ZipMember member) throws IOException {
    try {
      return new NpyHeader(
          TensorSpec.of(DType.U8, member.size()), ElementOrder.OF_TENSORS, 0, null);
    } catch (IllegalArgumentException e) {
      throw invalid(String.valueOf(e.getMessage()));
    }
  }

  private static IOException invalid(String problem) {
    return FileErrors.invalid(ZipDirectory.FORMAT, problem);
  }
}
