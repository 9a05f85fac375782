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

/* All groups together. Shares and delays are those of the worst group. */
struct aka_workers {
    uint32_t capacity; /* 0 if not known */
    uint32_t occupied;
    uint32_t in_state[AKA_WORKER_STATES];
    uint32_t waiting;         /* in the gateways and in the listeners' queues */
    enum aka_held_by held_by; /* most of those */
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
    AKA_BOTTLENECK_ADDRESS, /* a flood from one */
    AKA_BOTTLENECK_CPU,

    /* A lack of CPU can look like any of these. */
    AKA_BOTTLENECK_ROUTE, /* a flood on one */
    AKA_BOTTLENECK_STUCK,
    AKA_BOTTLENECK_BACKEND,
    AKA_BOTTLENECK_REQUESTS, /* with nothing odd about them, as far as known */
    AKA_BOTTLENECK_STARTING, /* httpd has yet to start workers that it may */
    AKA_BOTTLENECKS
};

/* Samples of two shares. A whole of 0 means that nothing was measured. */
struct aka_cpu_use {
    aka_us worker_us;
    aka_us runnable_us; /* of that: ready to run, but given no CPU */
    aka_us machine_us;
    aka_us busy_us; /* of that */
};

/* The route and the address that held the most workers. */
struct aka_culprit {
    int64_t running; /* all requests */
    int64_t route_running;
    int64_t route_waiting;
    int64_t address_running;
    aka_us took_us;             /* by a request for the route */
    aka_us usual_us;            /* 0 unless that is far less */
    struct aka_top_names names; /* each empty if none stood out */
};

/* All zeroes is none. Up to the culprit's names, every member is an int64_t
 * that is not negative, so that it can be shared as an array of them. */
struct aka_shortage {
    aka_us began_us;
    aka_us ended_us; /* when it was last seen */
    aka_us delay_us; /* the longest wait that was measured */
    int64_t waiting; /* the longest queue */
    int64_t stalled; /* a flag: the wait may have been longer than measured */
    int64_t configuration;           /* a digest of the settings at the time */
    int64_t latest;                  /* the bottleneck in the last sample */
    aka_us seen_us[AKA_BOTTLENECKS]; /* these and `cpu` fade as it goes on */
    struct aka_cpu_use cpu;
    struct aka_culprit culprit;
};

static inline bool aka_shortage_is_severe(const struct aka_shortage *shortage)
{
    return shortage->delay_us >= AKA_SEVERE_US || shortage->stalled;
}

/* What was seen for longest, towards its end. */
enum aka_bottleneck aka_bottleneck_of(const struct aka_shortage *shortage);

#endif
