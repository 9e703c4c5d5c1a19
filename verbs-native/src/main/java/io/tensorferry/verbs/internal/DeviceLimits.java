package io.tensorferry.verbs.internal;

/**
 * What a device allows.
 *
 * @param maxQueueDepth work requests in one send or receive queue
 * @param maxCompletions entries in one completion queue
 * @param maxScatter scatter entries in one work request
 * @param maxMessageBytes bytes in one work request
 * @param lockableBytes this device's share of the locked-memory limit, or {@code Long.MAX_VALUE}
 */
public record DeviceLimits(
    int maxQueueDepth,
    int maxCompletions,
    int maxScatter,
    int maxMessageBytes,
    long lockableBytes) {}
