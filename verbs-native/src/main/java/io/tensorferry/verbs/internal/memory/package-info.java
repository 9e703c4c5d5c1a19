/** Native memory: mappings, their lifetime, and unchecked access by address. */
@NullMarked
package io.tensorferry.verbs.internal.memory;

import org.jspecify.annotations.NullMarked;
