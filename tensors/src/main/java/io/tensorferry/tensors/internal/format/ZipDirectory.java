package io.tensorferry.tensors.internal.format;

import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.protocol.internal.Text;
import java.io.IOException;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.zip.ZipEntry;

/**
 * Reads and checks the directory of a zip archive, ZIP64 included. The JDK's {@code ZipFile} sizes
 * its tables by what the archive claims, and hides the offsets that give overlapping members away.
 * The offsets here are those of PKWARE's APPNOTE.TXT, section 4.3.
 */
final class ZipDirectory {
  static final String FORMAT = ".npz";

  private static final int MAX_DIRECTORY_BYTES = 64 << 20;

  /** Deflate's best case: two bits for a match of 258 bytes. */
  private static final int MAX_DEFLATE_RATIO = 1032;

  private static final int LOCAL = 0x04034b50;
  private static final int LOCAL_BYTES = 30;
  private static final int CENTRAL = 0x02014b50;
  private static final int CENTRAL_BYTES = 46;
  private static final int END = 0x06054b50;
  private static final int END_BYTES = 22;
  private static final int END64 = 0x06064b50;
  private static final int END64_BYTES = 56;
  private static final int LOCATOR = 0x07064b50;
  private static final int LOCATOR_BYTES = 20;
  private static final int MAX_COMMENT_BYTES = 0xffff;
  private static final int ZIP64_EXTRA = 1;
  private static final long IN_ZIP64_EXTRA = 0xffff_ffffL;
  private static final int ENCRYPTED_FLAG = 1;
  private static final int UTF8_FLAG = 1 << 11;

  private record Range(long start, long end) {}

  private final FileChannel file;
  private final long fileBytes;
  private final List<Range> taken = new ArrayList<>();

  private ZipDirectory(FileChannel file) throws IOException {
    this.file = file;
    fileBytes = file.size();
  }

  /** The members in the directory's order, without folders. */
  static List<ZipMember> read(FileChannel file) throws IOException {
    try {
      return new ZipDirectory(file).readMembers();
    } catch (BufferUnderflowException | IndexOutOfBoundsException e) {
      throw invalid("a record of its directory is cut short");
    }
  }

  private List<ZipMember> readMembers() throws IOException {
    ByteBuffer directory = readDirectory();
    List<ZipMember> members = new ArrayList<>();
    for (int count = 0; directory.hasRemaining(); count++) {
      if (count == Limits.MAX_TENSORS) {
        throw invalid("it has more than " + Limits.MAX_TENSORS + " members");
      }
      ZipMember member = readMember(directory);
      if (!member.name().endsWith("/")) {
        members.add(member);
      }
    }
    taken.sort(Comparator.comparingLong(Range::start));
    for (int i = 1; i < taken.size(); i++) {
      if (taken.get(i).start() < taken.get(i - 1).end()) {
        throw invalid("its members overlap, as in a zip bomb");
      }
    }
    return members;
  }

  private ByteBuffer readDirectory() throws IOException {
    long endAt = findEnd();
    ByteBuffer end = bytesAt(endAt, END_BYTES);
    long size = Integer.toUnsignedLong(end.getInt(12));
    long start = Integer.toUnsignedLong(end.getInt(16));
    if (endAt >= LOCATOR_BYTES && bytesAt(endAt - LOCATOR_BYTES, 4).getInt() == LOCATOR) {
      endAt = bytesAt(endAt - LOCATOR_BYTES, LOCATOR_BYTES).getLong(8);
      ByteBuffer end64 = bytesAt(endAt, END64_BYTES);
      if (end64.getInt(0) != END64) {
        throw invalid("its ZIP64 end record is missing");
      }
      size = end64.getLong(40);
      start = end64.getLong(48);
    }
    if (size < 0 || size > MAX_DIRECTORY_BYTES) {
      throw invalid("its directory is above the limit of " + MAX_DIRECTORY_BYTES + " bytes");
    }
    if (start != endAt - size) {
      throw invalid("its directory is not where it says");
    }
    taken.add(new Range(start, fileBytes));
    return bytesAt(start, (int) size);
  }

  private long findEnd() throws IOException {
    int length = (int) Math.min(fileBytes, END_BYTES + MAX_COMMENT_BYTES);
    ByteBuffer tail = bytesAt(fileBytes - length, length);
    for (int at = length - END_BYTES; at >= 0; at--) {
      if (tail.getInt(at) == END && at + END_BYTES + tail.getChar(at + 20) <= length) {
        return fileBytes - length + at;
      }
    }
    throw FileErrors.truncated(FORMAT, "it does not end in a zip directory");
  }

  private ZipMember readMember(ByteBuffer directory) throws IOException {
    ByteBuffer fixed = take(directory, CENTRAL_BYTES);
    if (fixed.getInt(0) != CENTRAL) {
      throw invalid("its directory is damaged");
    }
    int flags = fixed.getChar(8);
    int method = fixed.getChar(10);
    byte[] rawName = new byte[fixed.getChar(28)];
    directory.get(rawName);
    String name =
        new String(
            rawName, (flags & UTF8_FLAG) != 0 ? StandardCharsets.UTF_8 : Charset.forName("IBM437"));
    ByteBuffer zip64 = zip64Extra(take(directory, fixed.getChar(30)));
    var unusedComment = take(directory, fixed.getChar(32));
    // The extra field has those that did not fit, in this order.
    long size = widen(fixed.getInt(24), zip64);
    long storedSize = widen(fixed.getInt(20), zip64);
    long localAt = widen(fixed.getInt(42), zip64);
    if ((flags & ENCRYPTED_FLAG) != 0
        || (method != ZipEntry.STORED && method != ZipEntry.DEFLATED)) {
      throw invalid(Text.quote(name) + " is encrypted, or compressed other than by deflate");
    }
    long start = skipLocalHeader(localAt, rawName, name);
    boolean deflated = method == ZipEntry.DEFLATED;
    if (storedSize > fileBytes - start
        || (deflated ? size / MAX_DEFLATE_RATIO > storedSize : size != storedSize)) {
      throw invalid(
          Text.quote(name)
              + " claims "
              + size
              + " bytes, which its part of the archive cannot hold");
    }
    taken.add(new Range(localAt, start + storedSize));
    return new ZipMember(name, start, storedSize, size, deflated, fixed.getInt(16));
  }

  private long skipLocalHeader(long at, byte[] rawName, String name) throws IOException {
    ByteBuffer local = bytesAt(at, LOCAL_BYTES + rawName.length);
    if (local.getInt(0) != LOCAL
        || local.getChar(26) != rawName.length
        || !local.slice(LOCAL_BYTES, rawName.length).equals(ByteBuffer.wrap(rawName))) {
      throw invalid(Text.quote(name) + " is not where its directory says");
    }
    return at + local.limit() + local.getChar(28);
  }

  private static ByteBuffer zip64Extra(ByteBuffer extras) {
    while (extras.remaining() >= 2 * Character.BYTES) {
      int id = extras.getChar();
      ByteBuffer extra = take(extras, extras.getChar());
      if (id == ZIP64_EXTRA) {
        return extra;
      }
    }
    return ByteBuffer.allocate(0);
  }

  private static long widen(int field, ByteBuffer zip64) throws IOException {
    long narrow = Integer.toUnsignedLong(field);
    long value = narrow == IN_ZIP64_EXTRA ? zip64.getLong() : narrow;
    if (value < 0) {
      throw invalid("a size or an offset is above 2^63 - 1");
    }
    return value;
  }

  private static ByteBuffer take(ByteBuffer from, int count) {
    ByteBuffer part = from.slice(from.position(), count).order(ByteOrder.LITTLE_ENDIAN);
    from.position(from.position() + count);
    return part;
  }

  private ByteBuffer bytesAt(long at, int count) throws IOException {
    if (at < 0 || at > fileBytes - count) {
      throw invalid("its directory points outside the file");
    }
    ByteBuffer bytes = ByteBuffer.allocate(count).order(ByteOrder.LITTLE_ENDIAN);
    ByteSource.of(file, at, at + count).fill(bytes);
    return bytes.flip();
  }

  private static IOException invalid(String problem) {
    return FileErrors.invalid(FORMAT, problem);
  }
}
