/** The smallest sender and receiver, as Akka Typed actors. */
@NullMarked
package io.tensorferry.examples.hello;

import org.jspecify.annotations.NullMarked;
