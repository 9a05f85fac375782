/* SPDX-License-Identifier: Apache-2.0 */
/* The workers at one moment, and a spell in which requests waited for them. */
#ifndef AKA_SHORTAGE_H
#define AKA_SHORTAGE_H

#include "aka/state/gateway_report.h"
#include "aka/state/worker.h"

/* A wait this long makes a shortage severe, and so does a stall: a full pool
 * with a queue, in which nothing has moved for AKA_STALL_US. */
#define AKA_SEVERE_US AKA_SECOND
#define AKA_STALL_US (500 * AKA_MS)

/* By then the cause of a shortage has shown itself. */
#define AKA_SETTLE_US (3 * AKA_SECOND)

/* All groups together. Shares and delays are those of the worst group. */
struct aka_workers {
    uint32_t capacity; /* 0 if not known */
    uint32_t occupied;
    uint32_t in_state[AKA_WORKER_STATES];
    uint32_t waiting; /* in the gateways and in the listeners' queues */
    enum aka_hold wait_reason; /* most of those */
    uint32_t announce_ppm;
    aka_us delay_us;
    bool is_short;    /* in the last few seconds */
    bool is_queueing; /* and at this moment */
    bool is_stalled;
};

static inline uint32_t aka_workers_idle(const struct aka_workers *workers)
{
    return workers->in_state[AKA_WORKER_IDLE]
           + workers->in_state[AKA_WORKER_IDLE_HTTP2];
}

enum aka_bottleneck {
    AKA_BOTTLENECK_NONE,
    AKA_BOTTLENECK_IDLE,  /* idle, silent and closing connections */
    AKA_BOTTLENECK_HTTP2, /* idle ones that speak it */
    AKA_BOTTLENECK_MEMORY,
    AKA_BOTTLENECK_CLIENTS,
    AKA_BOTTLENECK_ADDRESS, /* a flood from a few addresses or networks */
    AKA_BOTTLENECK_CPU,
    AKA_BOTTLENECK_ROUTE, /* a flood on one */
    AKA_BOTTLENECK_STUCK,
    AKA_BOTTLENECK_BACKEND, /* such as a database, for many routes */
    AKA_BOTTLENECK_POOL,    /* a backend's, such as php-fpm's, is full */
    AKA_BOTTLENECK_PROXIED, /* workers wait for one, with no queue to say why */
    AKA_BOTTLENECK_RULE,    /* AdaptiveKeepAliveQueue */
    AKA_BOTTLENECK_REQUESTS, /* with nothing odd about them, as far as known */
    AKA_BOTTLENECK_STARTING, /* httpd has yet to start workers that it may */
    AKA_BOTTLENECKS
};

#define AKA_CULPRITS 3U

/* The routes that are most to blame, and the clients that flood. */
struct aka_culprit {
    int64_t running; /* all requests */
    int64_t waiting;
    int64_t routes_running;
    int64_t routes_waiting;
    char names[AKA_TOP_KINDS][AKA_CULPRITS][AKA_TEXT_SIZE]; /* or empty */
};

/* How many of the first rows of clients are a flood, and surely no proxy. */
uint32_t aka_count_flooders(const struct aka_top *top);

/* All zeroes is none. Up to the culprit's names, every member is an int64_t
 * that is not negative, so that it can be shared as an array of them. */
struct aka_shortage {
    aka_us began_us;
    aka_us ended_us; /* when it was last seen */
    aka_us delay_us; /* the longest wait that was measured */
    int64_t waiting; /* the longest queue */
    int64_t stalled; /* a flag: the wait may have been longer than measured */
    int64_t configuration; /* a digest of the settings at the time */
    int64_t cause;         /* an enum aka_bottleneck */
    aka_us confirmed_us;   /* when a sample last had that cause */
    aka_us rival_us;       /* by how much other causes have outweighed it */
    int64_t rival_waiting; /* the queue when they began to */
    struct aka_culprit culprit;
};

/* A wait that is reported late may have begun before the first sample. */
static inline aka_us aka_shortage_length_us(const struct aka_shortage *shortage)
{
    return aka_max(shortage->ended_us - shortage->began_us, shortage->delay_us);
}

static inline bool aka_shortage_is_severe(const struct aka_shortage *shortage)
{
    return shortage->delay_us >= AKA_SEVERE_US || shortage->stalled;
}

#endif
