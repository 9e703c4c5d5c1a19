package io.tensorferry.verbs.internal;

/**
 * What the peer needs to reach a queue pair. A received one is untrusted.
 *
 * @param gid 16 bytes: the port's GID, or whatever names the end point in another provider
 * @param token 16 random bytes that a side connection must show, or empty
 */
@SuppressWarnings("ArrayRecordComponent")
public record QueuePairAddress(
    int lid, byte[] gid, int number, int psn, int mtu, int maxMessageBytes, byte[] token) {}
