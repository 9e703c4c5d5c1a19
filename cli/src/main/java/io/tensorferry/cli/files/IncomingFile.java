package io.tensorferry.cli.files;

import java.io.IOException;
import java.nio.ByteBuffer;

/** One file on its way in. Its name does not change before the commit. */
interface IncomingFile extends AutoCloseable {
  /** Takes the file's next bytes. No buffer is empty. */
  void append(ByteBuffer[] buffers) throws IOException;

  /** Returns once the file is on disk: true if it was there already. */
  boolean commit() throws IOException;

  @Override
  void close() throws IOException;
}
