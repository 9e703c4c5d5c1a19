package io.tensorferry.actors.internal.akka;

import akka.actor.AbstractExtensionId;
import akka.actor.ExtendedActorSystem;
import akka.actor.Extension;
import akka.actor.ExtensionIdProvider;
import com.typesafe.config.Config;
import java.util.List;
import java.util.TreeSet;

/**
 * Stops an actor system from starting if the class path has our jars for more than one actor
 * library. Their classes have the same names, so a program would otherwise fail to link, before any
 * code of ours could say why. This class's name differs between them, so it is never the hidden
 * one. {@code reference.conf} has every actor system load it.
 */
public final class AkkaFlavourCheck extends AbstractExtensionId<Extension>
    implements ExtensionIdProvider {
  /** Each jar's {@code reference.conf} adds {@code LIBRARY.MODULE} to this section. */
  private static final String JARS = "tensorferry-jars";

  @Override
  public AkkaFlavourCheck lookup() {
    return this;
  }

  @Override
  public Extension createExtension(ExtendedActorSystem system) {
    Config jars = system.settings().config().getConfig(JARS);
    List<String> flavours =
        new TreeSet<>(jars.root().keySet())
            .stream()
                .map(library -> new TreeSet<>(jars.getObject(library).keySet()) + " for " + library)
                .toList();
    if (flavours.size() > 1) {
      throw new IllegalStateException(
          "the class path has Tensorferry's jars "
              + String.join(" and ", flavours)
              + ", whose classes have the same names: keep only those for your actor library"
              + " (`mvn dependency:tree -Dincludes=io.tensorferry` shows what brings each)");
    }
    return new Extension() {};
  }
}
