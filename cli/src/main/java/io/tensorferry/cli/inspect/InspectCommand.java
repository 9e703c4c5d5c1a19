package io.tensorferry.cli.inspect;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import io.tensorferry.cli.support.Failure;
import io.tensorferry.cli.support.Terminal;
import io.tensorferry.gpu.CodeObject;
import io.tensorferry.tensors.TensorFile;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

@Command(
    name = "inspect",
    description = "Lists the tensors of a file, or the kernels of an AMD code object.")
@SuppressWarnings("NullAway.Init") // picocli sets the fields.
public final class InspectCommand implements Callable<Integer> {
  /** ELF, a bundle, a compressed bundle or bitcode. No safetensors header is as long as these. */
  private static final Pattern CODE = Pattern.compile("\177ELF|__CL|CCOB|BC\u00c0\u00de");

  @Parameters(
      paramLabel = "FILE",
      description =
          "A tensor file, a model's folder, a code object, an offload bundle or a HIP library.")
  private Path file;

  @Option(names = "--json", description = "Print one JSON object.")
  private boolean json;

  @Option(
      names = "--variant",
      paramLabel = "NAME",
      description = "List that variant of a folder's weights, such as fp16.")
  private @Nullable String variant;

  @Override
  public Integer call() throws IOException {
    if (variant == null && holdsCode()) {
      CodeListing.print(readCode(), json);
    } else {
      try (TensorFile tensors =
          variant == null ? TensorFile.open(file) : TensorFile.openVariant(file, variant)) {
        TensorListing.print(tensors, json);
      }
    }
    // A reader that has seen enough, as `head` has, is no failure.
    if (System.out.checkError() && !Terminal.isOutputAPipe()) {
      throw new Failure("cannot write the listing: standard output is full or closed");
    }
    return ExitCode.OK;
  }

  private boolean holdsCode() throws IOException {
    if (!Files.isRegularFile(file)) {
      return false;
    }
    try (InputStream start = Files.newInputStream(file)) {
      return CODE.matcher(new String(start.readNBytes(4), ISO_8859_1)).matches();
    }
  }

  private List<CodeObject> readCode() {
    try {
      return CodeObject.read(file);
    } catch (IOException e) {
      throw new Failure(file + ": " + Failure.reason(e), e);
    }
  }
}
