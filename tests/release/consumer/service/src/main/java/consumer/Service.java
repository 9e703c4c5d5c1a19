package consumer;

import com.fasterxml.jackson.core.json.PackageVersion;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.dataformat.cbor.CBORFactory;
import com.fasterxml.jackson.module.scala.DefaultScalaModule;
import io.tensorferry.examples.Programs;
import io.tensorferry.gpu.CodeObject;
import io.tensorferry.tensors.Safetensors;
import io.tensorferry.tensors.TensorMessage;
import io.tensorferry.tensors.TensorPool;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import scala.Option;
import scala.Some;
import scala.jdk.javaapi.CollectionConverters;

/**
 * Uses its own Jackson, and each part of Tensorferry that uses ours, in one JVM. The arguments are
 * a program of the example hello, whose handshake is CBOR, and its endpoint.
 */
public final class Service {
  private Service() {}

  public static void main(String[] args) throws Exception {
    useScalaModule(new ObjectMapper());
    useScalaModule(new ObjectMapper(new CBORFactory()));
    useSafetensors();
    useMessagePack();
    Class.forName(args[0])
        .getMethod("main", String[].class)
        .invoke(null, (Object) new String[] {args[1]});
    System.out.println("beside jackson-core " + PackageVersion.VERSION);
  }

  private static void useScalaModule(ObjectMapper mapper) throws IOException {
    mapper.registerModule(new DefaultScalaModule()); // Refuses any databind but 2.11.
    Object value = new Some<>(CollectionConverters.asScala(List.of(1, 2)).toList());
    Option<?> read = mapper.readValue(mapper.writeValueAsBytes(value), Option.class);
    Programs.check(value.equals(read), "the Scala module read " + read);
  }

  private static void useMessagePack() throws IOException {
    CodeObject code = CodeObject.read(Path.of(System.getProperty("code.object"))).get(0);
    Programs.check(code.kernels().get(0).name().equals("fill"), "the kernel is not in " + code);
  }

  private static void useSafetensors() throws IOException {
    Path file = Files.createTempFile("service", ".safetensors");
    try (TensorPool pool = TensorPool.create();
        TensorMessage written = TensorMessage.of("t", pool.copyOf(new float[] {1, 2}, 2))) {
      Safetensors.write(file, written);
      try (TensorMessage read = Safetensors.read(file, pool)) {
        Programs.check(
            read.tensor("t").floats().equals(written.tensor("t").floats()), "the file differs");
      }
    } finally {
      Files.delete(file);
    }
  }
}
