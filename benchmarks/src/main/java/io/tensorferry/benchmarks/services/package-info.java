/** {@code benchmarks/services}, whose method the README beside that script describes. */
@NullMarked
package io.tensorferry.benchmarks.services;

import org.jspecify.annotations.NullMarked;
