package io.tensorferry.verbs.internal;

/**
 * The shape of a queue pair.
 *
 * @param remoteNic the index of the peer's NIC that this pair will reach
 * @param control whether it carries small, urgent frames rather than bulk chunks
 */
public record QueuePairSpec(
    int remoteNic, boolean control, int sendDepth, int receiveDepth, int maxScatter) {}
