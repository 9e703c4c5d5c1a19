/** A PyTorch trainer publishes versions to a JVM replica, and to a Python one that joins late. */
@NullMarked
package io.tensorferry.examples.versions;

import org.jspecify.annotations.NullMarked;
