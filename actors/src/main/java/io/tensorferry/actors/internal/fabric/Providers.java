package io.tensorferry.actors.internal.fabric;

import io.tensorferry.actors.internal.config.SettingsReader;
import io.tensorferry.protocol.internal.Limits;
import io.tensorferry.verbs.internal.Provider;
import io.tensorferry.verbs.internal.ibverbs.IbverbsProvider;
import io.tensorferry.verbs.internal.ibverbs.IbverbsSettings;
import io.tensorferry.verbs.internal.shm.ShmProvider;
import io.tensorferry.verbs.internal.tcp.TcpProvider;
import java.util.List;
import java.util.concurrent.Executor;

/** The three providers, as the settings describe them. Each checks the ranges that are its own. */
public record Providers(ShmProvider shm, IbverbsProvider ibverbs, TcpProvider tcp) {
  public static Providers from(SettingsReader settings, Executor background) {
    return new Providers(
        new ShmProvider(
            settings.integer("shm.nics"),
            (int) settings.bytes("shm.ring-size", 0, Integer.MAX_VALUE),
            settings.flag("shm.share-pool"),
            settings.flag("shm.non-temporal-stores")),
        new IbverbsProvider(
            new IbverbsSettings(
                settings.texts("ibverbs.devices"),
                settings.integer("ibverbs.gid-index"),
                settings.integer("ibverbs.traffic-class"),
                settings.integer("ibverbs.service-level"),
                settings.integer("ibverbs.partition-key"),
                settings.integer("ibverbs.timeout"),
                settings.integer("ibverbs.retry-count")),
            background),
        new TcpProvider(settings.count("tcp.nics", 1, Limits.MAX_NICS)));
  }

  public List<Provider> all() {
    return List.of(shm, ibverbs, tcp);
  }
}
