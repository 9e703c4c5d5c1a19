package io.tensorferry.gpu.internal.hsa;

import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import com.sun.jna.Callback;
import com.sun.jna.Pointer;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Has a compiler hold what the bindings assume against ROCr's headers. */
class AbiTest {
  /** Spells a C type as JNA passes it: by its width, and a callback with its own signature. */
  private static final String PRELUDE =
      """
      #include <hsa/hsa.h>
      #include <hsa/hsa_ext_amd.h>
      template <int Bytes> struct word {};
      template <class... Types> struct call {};
      template <class T> struct abi { using type = word<sizeof(T)>; };
      template <> struct abi<void> { using type = word<0>; };
      template <class R, class... A> struct abi<R (*)(A...)> {
        using type = call<typename abi<R>::type, typename abi<A>::type...>;
      };
      #define PASSED_AS(f, ...) __is_same(abi<decltype(&f)>::type, __VA_ARGS__)
      """;

  @TempDir Path directory;

  @BeforeEach
  void needsTheHeaders() {
    assumeTrue(Files.isExecutable(Path.of("/usr/bin/clang-15")), "needs clang-15");
    assumeTrue(Files.exists(Path.of("/usr/include/hsa/hsa.h")), "needs libhsa-runtime-dev");
  }

  @Test
  void everyConstantAndOffsetIsTheHeaders() throws Exception {
    List<String> claims = new ArrayList<>();
    for (Field constant : Abi.class.getDeclaredFields()) {
      claims.add(constant.getName() + " == " + constant.getInt(null));
    }
    for (Field field : Abi.PointerInfo.class.getDeclaredFields()) {
      String member =
          Pattern.compile("_(.)")
              .matcher(field.getName().toLowerCase(Locale.ROOT))
              .replaceAll(letter -> letter.group(1).toUpperCase(Locale.ROOT));
      String expression =
          member.equals("sizeof")
              ? "sizeof(hsa_amd_pointer_info_t)"
              : "offsetof(hsa_amd_pointer_info_t, " + member + ")";
      claims.add(expression + " == " + field.getInt(null));
    }
    for (Field field : Abi.Event.class.getDeclaredFields()) {
      String member = field.getName().toLowerCase(Locale.ROOT);
      String path = member.equals("event_type") ? member : "memory_fault." + member;
      claims.add("offsetof(hsa_amd_event_t, " + path + ") == " + field.getInt(null));
    }
    claims.add("offsetof(hsa_amd_hdp_flush_t, HDP_MEM_FLUSH_CNTL) == 0");

    assertThat(claims).hasSizeGreaterThan(40);
    assertThat(objectionsTo(claims)).isEmpty();
  }

  @Test
  void everyFunctionHasTheHeadersSignature() throws Exception {
    List<String> claims =
        Arrays.stream(Libhsa.class.getDeclaredMethods())
            .filter(method -> Modifier.isNative(method.getModifiers()))
            .map(method -> "PASSED_AS(" + method.getName() + ", " + signature(method) + ")")
            .toList();

    assertThat(claims).hasSizeGreaterThan(25);
    assertThat(objectionsTo(claims)).isEmpty();
  }

  @Test
  void aWrongSignatureWouldBeNoticed() throws Exception {
    assertThat(objectionsTo(List.of("PASSED_AS(hsa_executable_destroy, call<word<4>, word<4>>)")))
        .contains("failed", "hsa_executable_destroy");
  }

  private static String signature(Method method) {
    return Arrays.stream(method.getParameterTypes())
        .map(type -> ", " + spell(type))
        .collect(Collectors.joining("", "call<" + spell(method.getReturnType()), ">"));
  }

  private static String spell(Class<?> type) {
    if (Callback.class.isAssignableFrom(type)) {
      return signature(type.getDeclaredMethods()[0]);
    }
    boolean wide = type == long.class || type == Pointer.class || type.isArray();
    return "word<" + (wide ? 8 : type == int.class ? 4 : type == void.class ? 0 : -1) + ">";
  }

  private String objectionsTo(List<String> claims) throws Exception {
    Path source = directory.resolve("abi.cpp");
    Files.writeString(
        source,
        claims.stream()
            .map(claim -> "static_assert(" + claim + ");\n")
            .collect(Collectors.joining("", PRELUDE, "")));
    Process compiler =
        new ProcessBuilder("/usr/bin/clang-15", "-std=c++17", "-fsyntax-only", source.toString())
            .redirectErrorStream(true)
            .start();
    String output = new String(compiler.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    return compiler.waitFor() == 0 ? "" : "refused: " + output;
  }
}
