package io.tensorferry.examples.versions;

import io.tensorferry.examples.Python;
import java.io.IOException;
import java.net.URISyntaxException;
import java.util.List;

/** Starts the Python replica, which follows the address given. */
public final class PythonReplica {
  private PythonReplica() {}

  public static void main(String[] args)
      throws IOException, InterruptedException, URISyntaxException {
    System.exit(
        Python.run(
            List.of("torch"), "versions_replica.py", args[0], Integer.toString(JvmReplica.LAST)));
  }
}
