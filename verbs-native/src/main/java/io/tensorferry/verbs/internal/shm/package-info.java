/**
 * Queue pairs between two processes of one host. The format is in {@code
 * docs/contributing/shm-layout.md}.
 *
 * <p>May use: {@code io.tensorferry.verbs.internal}, {@code io.tensorferry.verbs.internal.memory},
 * {@code io.tensorferry.verbs.internal.os}, {@code io.tensorferry.verbs.internal.soft}, {@code
 * io.tensorferry.verbs.internal.tcp}.
 */
@NullMarked
package io.tensorferry.verbs.internal.shm;

import org.jspecify.annotations.NullMarked;
