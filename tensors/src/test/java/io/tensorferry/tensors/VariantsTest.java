package io.tensorferry.tensors;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class VariantsTest {
  private final TensorPool pool = TensorPool.create();
  @TempDir Path folder;

  @AfterEach
  void closePool() {
    pool.close();
  }

  @ParameterizedTest
  @ValueSource(strings = {"fp16", "non_ema", "pruned", "8bit", "ema.fp16", "v2.1"})
  void thePlainFilesCountUnlessAVariantIsChosen(String variant) throws IOException {
    write("unet/v1.5.safetensors", "w", 1);
    write("unet/v1.5." + variant + ".safetensors", "w", 2);
    write("unet/other.safetensors", "x", 3);
    write("vae/model.safetensors", "w", 4);
    try (TensorFile file = TensorFile.open(folder)) {
      assertThat(file.variants()).containsExactly(variant);
    }
    assertThat(read(null)).isEqualTo(Map.of("unet/w", 1, "unet/x", 3, "vae/w", 4));
    assertThat(read(variant)).isEqualTo(Map.of("unet/w", 2, "unet/x", 3, "vae/w", 4));
    assertThatThrownBy(() -> read("bf16")).hasMessageContainingAll("no variant \"bf16\"", variant);
  }

  @ParameterizedTest
  @CsvSource({
    "model.fp16-0000%d-of-00002.safetensors, model.safetensors.index.fp16.json",
    "model-0000%d-of-00002.fp16.safetensors, model.safetensors.fp16.index.json"
  })
  void aVariantMayBeInShardsWithOrWithoutItsIndex(String shard, String index) throws IOException {
    write("model.safetensors", "a", 1);
    write(shard.formatted(1), "a", 2);
    write(shard.formatted(2), "b", 3);
    assertThat(read("fp16")).isEqualTo(Map.of("a", 2, "b", 3));
    writeIndex(index, shard.formatted(1), shard.formatted(2));
    assertThat(read("fp16")).isEqualTo(Map.of("a", 2, "b", 3));
    assertThat(read(null)).isEqualTo(Map.of("a", 1));

    Files.delete(folder.resolve(index));
    Files.delete(folder.resolve(shard.formatted(2)));
    assertThatThrownBy(() -> read("fp16")).hasMessageContainingAll(shard.formatted(2), "missing");
  }

  @Test
  void aVariantTakesThePlaceOfAnIndexWhoseShardsNeedNotBeThere() throws IOException {
    writeIndex("model.safetensors.index.json", "first", "absent");
    write("first", "a", 1);
    write("model.fp16.safetensors", "a", 2);
    assertThat(read("fp16")).isEqualTo(Map.of("a", 2));
  }

  @Test
  void withNoPlainFilesOnlyALoneVariantNeedsNoChoice() throws IOException {
    write("model.fp16.safetensors", "a", 1);
    assertThat(read(null)).isEqualTo(Map.of("a", 1));
    write("model.bf16.safetensors", "a", 2);
    assertThatThrownBy(() -> read(null)).hasMessageContaining("choose one of bf16, fp16");
    assertThat(read("bf16")).isEqualTo(Map.of("a", 2));
  }

  @Test
  void aPartMayHaveVariantsOfItsOwn() throws IOException {
    write("model.safetensors", "a", 1);
    write("model.ema.safetensors", "a", 2);
    write("model.ema.fp16.safetensors", "a", 3);
    write("model.encoder.safetensors", "b", 4);
    write("model.encoder.fp16.safetensors", "b", 5);
    assertThat(read(null)).isEqualTo(Map.of("a", 1, "b", 4));
    assertThat(read("fp16")).isEqualTo(Map.of("a", 1, "b", 5));
    assertThat(read("ema.fp16")).isEqualTo(Map.of("a", 3, "b", 4));
  }

  @Test
  void partsOfOneModelAreNoVariants() throws IOException {
    write("model.safetensors", "a", 1);
    write("model.encoder.safetensors", "b", 2);
    write("model.01.safetensors", "c", 3);
    assertThat(read(null)).isEqualTo(Map.of("a", 1, "b", 2, "c", 3));
    assertThatThrownBy(() -> read("encoder")).hasMessageContaining("nor any other");
  }

  private void write(String file, String tensor, int value) throws IOException {
    Files.createDirectories(folder.resolve(file).getParent());
    try (TensorMessage message = TensorMessage.of(tensor, pool.copyOf(new int[] {value}))) {
      Safetensors.write(folder.resolve(file), message);
    }
  }

  private void writeIndex(String name, String shardOfA, String shardOfB) throws IOException {
    Files.writeString(
        folder.resolve(name),
        "{\"weight_map\":{\"a\":\"%s\",\"b\":\"%s\"}}".formatted(shardOfA, shardOfB));
  }

  private Map<String, Integer> read(@Nullable String variant) throws IOException {
    try (TensorFile file =
            variant == null ? TensorFile.open(folder) : TensorFile.openVariant(folder, variant);
        TensorMessage message = file.read(pool)) {
      Map<String, Integer> values = new TreeMap<>();
      message.tensors().forEach((name, tensor) -> values.put(name, tensor.ints().get()));
      return values;
    }
  }
}
