package io.tensorferry.tests;

import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

/** Keeps out of the public API what could never be changed again. */
class PublicApiTest {
  private static final List<Class<?>> API =
      new ClassFileImporter()
              .withImportOption(new ImportOption.DoNotIncludeTests())
              .withImportOption(location -> !location.contains("/internal/"))
              // The command is a program: nothing links against it.
              .withImportOption(location -> !location.contains("/io/tensorferry/cli/"))
              .importPackages("io.tensorferry")
              .stream()
              .<Class<?>>map(JavaClass::reflect)
              .filter(PublicApiTest::isVisible)
              .toList();

  @Test
  void showsNoInternalJacksonOrJnaType() {
    assertThat(API.stream().flatMap(PublicApiTest::signatures))
        .isNotEmpty()
        .filteredOn(
            signature ->
                signature.matches(
                    ".*(io\\.tensorferry[\\w.]*\\.internal|jackson|com\\.sun\\.jna).*"))
        .isEmpty();
  }

  /** A record cannot gain a component, nor a sealed type a case, without breaking its users. */
  @Test
  void hasNoRecordOrSealedType() {
    assertThat(API)
        .filteredOn(type -> type.isRecord() || (type.isSealed() && !type.isEnum()))
        .isEmpty();
  }

  /** So no class can be extended, and each can gain fields. */
  @Test
  void hasNoConstructorButAMeterBinders() {
    assertThat(API)
        .filteredOn(
            type ->
                Stream.of(type.getDeclaredConstructors())
                    .anyMatch(constructor -> isExposed(constructor.getModifiers())))
        .map(Class::getSimpleName)
        .isNotEmpty()
        .allMatch(name -> name.endsWith("Metrics"));
  }

  private static Stream<String> signatures(Class<?> type) {
    return Stream.of(
            Stream.of(type.getInterfaces()).map(parent -> type + " implements " + parent),
            Stream.of(type + " extends " + type.getGenericSuperclass()),
            Stream.of(type.getFields()).map(Field::toGenericString),
            Stream.of(type.getMethods(), type.getDeclaredMethods(), type.getConstructors())
                .<Executable>flatMap(Arrays::stream)
                .filter(member -> isExposed(member.getModifiers()))
                .map(Executable::toGenericString))
        .flatMap(signatures -> signatures);
  }

  private static boolean isVisible(Class<?> type) {
    return isExposed(type.getModifiers())
        && (type.getEnclosingClass() == null || isVisible(type.getEnclosingClass()));
  }

  private static boolean isExposed(int modifiers) {
    return Modifier.isPublic(modifiers) || Modifier.isProtected(modifiers);
  }
}
