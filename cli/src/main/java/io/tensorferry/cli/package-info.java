/** The {@code tensorferry} command. It uses only the library's public API, and has none itself. */
@NullMarked
package io.tensorferry.cli;

import org.jspecify.annotations.NullMarked;
