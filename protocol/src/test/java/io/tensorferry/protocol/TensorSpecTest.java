package io.tensorferry.protocol;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.tensorferry.protocol.internal.Limits;
import java.util.Arrays;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;

class TensorSpecTest {
  @Test
  void sizesFollowFromTypeAndShape() {
    assertThat(TensorSpec.of(DType.C128).byteSize()).isEqualTo(16);
    assertThat(TensorSpec.of(DType.F4, 3, 2).byteSize()).isEqualTo(3);
    assertThat(TensorSpec.of(DType.F6_E2M3, 4).byteSize()).isEqualTo(3);
    assertThat(TensorSpec.of(DType.F32, 3, 1 << 30).byteSize()).isEqualTo(12L << 30);
    assertThat(TensorSpec.of(DType.F32, Long.MAX_VALUE, Long.MAX_VALUE, 0).byteSize()).isZero();
  }

  @Test
  void impossibleShapesAreRefusedByName() {
    assertThatThrownBy(() -> TensorSpec.of(DType.F32, 0, -1))
        .hasMessageContaining("F32[0, -1] has a negative");
    assertThatThrownBy(() -> TensorSpec.of(DType.U8, 1L << 32, 1L << 32))
        .hasMessageContaining("overflows");
    assertThatThrownBy(() -> TensorSpec.of(DType.F4, 3)).hasMessageContaining("middle of a byte");
    assertThatThrownBy(() -> TensorSpec.of(DType.U8, new long[65]))
        .hasMessageContaining("limit of 64");
  }

  @Test
  void theShapeCannotBeChangedFromOutside() {
    long[] shape = {2, 3};
    TensorSpec spec = TensorSpec.of(DType.I8, shape);
    shape[0] = 9;
    spec.shape()[1] = 9;
    assertThat(spec)
        .isEqualTo(TensorSpec.of(DType.I8, 2, 3))
        .isNotEqualTo(TensorSpec.of(DType.U8, 2, 3));
  }

  @Test
  void wireCodesNeverChange() {
    assertThat(
            Arrays.stream(DType.values())
                .map(type -> type.code() + "=" + type)
                .collect(Collectors.joining(" ")))
        .isEqualTo(
            "1=BOOL 2=U8 3=I8 4=U16 5=I16 6=U32 7=I32 8=U64 9=I64 10=F16 11=BF16 12=F32 13=F64 14=C64 15=C128 16=F8_E5M2 17=F8_E4M3 18=F8_E8M0 19=F8_E4M3FNUZ 20=F8_E5M2FNUZ 21=F6_E2M3 22=F6_E3M2 23=F4");
  }

  @Test
  void theLimitsAreThoseOfTheWire() {
    assertThat(TensorSpec.of(DType.U8, new long[Limits.MAX_RANK]).rank())
        .isEqualTo(Limits.MAX_RANK);
    assertThat(TensorSpec.of(DType.U8, Limits.MAX_MESSAGE_BYTES).byteSize())
        .isEqualTo(Limits.MAX_MESSAGE_BYTES);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TensorSpec.of(DType.U8, new long[Limits.MAX_RANK + 1]));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> TensorSpec.of(DType.U8, Limits.MAX_MESSAGE_BYTES + 1));
  }
}
