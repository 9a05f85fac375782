/* SPDX-License-Identifier: Apache-2.0 */
/* Every counter, declared once: its name in C, its key in reports, how many
 * of its stored units make one reported unit, and its meaning. The order is
 * part of the shared layout, and those that every request touches come first
 * so that they share a cache line. */
#ifndef AKA_COUNTERS_H
#define AKA_COUNTERS_H

#define AKA_COUNTER_TABLE(X)                                                   \
    X(REQUESTS, "requests_total", 1, "Requests answered")                      \
    X(GAPS, "gaps_total", 1, "Idle waits that ended in another request")       \
    X(IDLE_US, "idle_seconds_total", 1000000,                                  \
      "Time that connections spent idle between requests")                     \
    X(CONNECTIONS, "connections_total", 1, "Connections that made a request")  \
    X(CLOSED_EARLY, "closed_early_total", 1,                                   \
      "Idle connections closed before the stock timeout")                      \
    X(CLOSED_ANNOUNCED, "closed_announced_total", 1,                           \
      "Responses given Connection: close to free a worker")                    \
    X(CLOSED_BY_CLIENT, "closed_by_client_total", 1,                           \
      "Idle connections that the client closed")                               \
    X(EXPIRED, "expired_total", 1,                                             \
      "Idle connections that the server closed by its own rules")              \
    X(PROTECTED, "protected_total", 1,                                         \
      "Connections exempted from early closes")                                \
    X(LEFT_ALONE, "left_alone_total", 1,                                       \
      "Connections left with stock behaviour altogether")                      \
    X(LINGERS_SKIPPED, "lingers_skipped_total", 1,                             \
      "Closes that freed their worker without a linger")                       \
    X(SAVED_US, "saved_seconds_total", 1000000,                                \
      "Stock timeout still to run on connections closed early: the most "      \
      "worker time that closing them saved")                                   \
    X(WOULD_RECONNECT, "would_reconnect_total", 1,                             \
      "Requests seen in Observe mode that would have needed a new connection") \
    X(WOULD_SAVE, "would_save_handshakes_total", 1,                            \
      "New connections seen in Observe mode that the gateway would have "      \
      "spared")                                                                \
    X(OPAQUE, "opaque_total", 1,                                               \
      "TLS connections whose requests the shim could not read")                \
    X(HANDSHAKES_SAVED, "handshakes_saved_total", 1,                           \
      "Requests on a connection that KeepAliveTimeout would have closed")

enum aka_counter {
#define AKA_COUNTER_ID(id, key, scale, help) AKA_COUNT_##id,
    AKA_COUNTER_TABLE(AKA_COUNTER_ID)
#undef AKA_COUNTER_ID
    AKA_COUNTERS
};

/* These are kept for every virtual host, also one that learns with the main
 * server. */
#define AKA_USAGE_TABLE(X)                                                     \
    X(REQUESTS, "requests_run_total", 1, "Requests that a worker has run")     \
    X(WORKER_US, "worker_seconds_total", 1000000,                              \
      "Time that they held workers")                                           \
    X(WAITED_US, "queue_wait_seconds_total", 1000000,                          \
      "Time that they waited in the gateway's queue")                          \
    X(REFUSED, "requests_refused_total", 1,                                    \
      "Requests that the queue answered with 503")

enum aka_usage_counter {
#define AKA_USAGE_ID(id, key, scale, help) AKA_USAGE_##id,
    AKA_USAGE_TABLE(AKA_USAGE_ID)
#undef AKA_USAGE_ID
    AKA_USAGES
};

#endif
