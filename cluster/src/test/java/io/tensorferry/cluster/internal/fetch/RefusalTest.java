package io.tensorferry.cluster.internal.fetch;

import static org.assertj.core.api.Assertions.assertThat;

import io.tensorferry.cluster.internal.members.FailureKind;
import org.junit.jupiter.api.Test;

class RefusalTest {
  @Test
  void onlyTheCodeAtTheStartSetsTheKind() {
    Refusal refusal = new Refusal(FailureKind.BAD_RANGE, "NOT_LEASED: no such tensor");
    assertThat(refusal.encode()).isEqualTo("BAD_RANGE: NOT_LEASED: no such tensor");
    assertThat(Refusal.decode(refusal.encode())).isEqualTo(refusal);
    assertThat(Refusal.decode("OF_LATER: why"))
        .isEqualTo(new Refusal(FailureKind.NOT_DELIVERED, "why"));
  }
}
