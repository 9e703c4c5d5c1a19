package io.tensorferry.verbs.internal;

/**
 * What a channel gives its provider.
 *
 * @param poller the channel's loop
 * @param bootstrap the channel's connection, which {@code tcp} also uses for data
 * @param wake run on the loop when an armed completion queue may have work
 */
public record FabricContext(Poller poller, Bootstrap bootstrap, Runnable wake) {}
