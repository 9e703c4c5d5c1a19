package io.tensorferry.protocol.internal;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.DType;
import io.tensorferry.protocol.TensorSpec;
import java.util.Map;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.Combinators;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;

class DescriptorPropertiesTest {
  @Property(seed = "1", tries = 300)
  void everyDescriptorSurvives(@ForAll("descriptors") Descriptor descriptor) {
    byte[] bytes = DescriptorCodec.encode(descriptor);

    Descriptor decoded = DescriptorCodec.decode(bytes, bytes.length);

    assertThat(decoded.hasSameTensors(descriptor)).isTrue();
    assertThat(decoded.metadata()).containsExactlyEntriesOf(descriptor.metadata());
  }

  @Property(seed = "1", tries = 30)
  void everyTruncationIsRefused(@ForAll("descriptors") Descriptor descriptor) {
    byte[] bytes = DescriptorCodec.encode(descriptor);
    for (int length = 0; length < bytes.length; length++) {
      int kept = length;
      assertThatThrownBy(() -> DescriptorCodec.decode(bytes, kept))
          .isInstanceOf(ProtocolException.class);
    }
  }

  @Provide
  Arbitrary<Descriptor> descriptors() {
    Arbitrary<String> text = Arbitraries.strings().ofMaxLength(12);
    // Multiples of 4, so that the dtypes of under 8 bits fill whole bytes.
    Arbitrary<long[]> shapes =
        Arbitraries.longs()
            .between(0, 60)
            .map(n -> 4 * n)
            .array(long[].class)
            .ofMinSize(1)
            .ofMaxSize(4);
    Arbitrary<TensorSpec> specs =
        Combinators.combine(Arbitraries.of(DType.class), shapes).as(TensorSpec::of);
    return Combinators.combine(
            Arbitraries.maps(text, specs).ofMaxSize(5), Arbitraries.maps(text, text).ofMaxSize(3))
        .as(DescriptorPropertiesTest::describe);
  }

  private static Descriptor describe(Map<String, TensorSpec> specs, Map<String, String> metadata) {
    return new Descriptor(
        specs.keySet().toArray(String[]::new), specs.values().toArray(TensorSpec[]::new), metadata);
  }
}
