/** Queue pairs between two processes of one host. The format is in {@code docs/shm-layout.md}. */
@NullMarked
package io.tensorferry.verbs.internal.shm;

import org.jspecify.annotations.NullMarked;
