/**
 * A service with three replicas that batch their calls. Eight threads call it through one client,
 * and no call fails although two of the replicas shut down meanwhile.
 */
@NullMarked
package io.tensorferry.examples.replicas;

import org.jspecify.annotations.NullMarked;
