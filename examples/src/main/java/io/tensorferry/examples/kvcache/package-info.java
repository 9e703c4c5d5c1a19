/**
 * Moves each request's scattered KV-cache blocks from a prefill process into other scattered blocks
 * of a decoder's cache. Both ends cancel some requests, and reuse blocks as soon as they may.
 */
@NullMarked
package io.tensorferry.examples.kvcache;

import org.jspecify.annotations.NullMarked;
