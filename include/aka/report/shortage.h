/* SPDX-License-Identifier: Apache-2.0 */
/* The workers at one moment, and a spell in which newcomers waited for them. */
#ifndef AKA_REPORT_SHORTAGE_H
#define AKA_REPORT_SHORTAGE_H

#include "aka/state/worker.h"

/* A newcomer who waits this long makes a shortage severe. */
#define AKA_SEVERE_US (500 * AKA_MS)

/* All groups together. Shares and delays are those of the worst group. */
struct aka_workers {
    uint32_t capacity; /* 0 if not known */
    uint32_t occupied;
    uint32_t in_state[AKA_WORKER_STATES];
    uint32_t held; /* connections that sharing children keep */
    uint32_t waiting;
    uint32_t announce_ppm;
    aka_us delay_us;
    bool is_short;    /* in the last few seconds */
    bool is_queueing; /* and at this moment */
    bool is_stalled;  /* and nothing has moved for AKA_SEVERE_US */
    bool crowded;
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
    AKA_BOTTLENECK_REQUESTS,
    AKA_BOTTLENECK_MEMORY,
    AKA_BOTTLENECK_STARTING, /* httpd has yet to start workers that it may */
    AKA_BOTTLENECK_CPU,
    AKA_BOTTLENECKS
};

/* Samples of two shares. A whole of 0 means that nothing was measured. */
struct aka_cpu_use {
    aka_us worker_us;
    aka_us runnable_us; /* of that: ready to run, but given no CPU */
    aka_us machine_us;
    aka_us busy_us; /* of that */
};

/* All zeroes is none. Every member is an int64_t that is not negative, so that
 * it can be kept in shared memory as an array of them. */
struct aka_shortage {
    aka_us began_us;
    aka_us ended_us; /* when it was last seen */
    aka_us delay_us; /* the longest wait that was measured */
    int64_t waiting; /* the longest queue */
    int64_t stalled; /* a flag: the wait may have been longer than measured */
    int64_t configuration; /* a digest of the settings at the time */
    int64_t latest;        /* the bottleneck in the last sample */
    aka_us seen_us[AKA_BOTTLENECKS];
    struct aka_cpu_use cpu;
};

/* What the workers are taken up by. That alone cannot show a lack of CPU. */
enum aka_bottleneck aka_bottleneck_now(const struct aka_workers *workers,
                                       enum aka_model model);

/* The one that was seen for longest. */
enum aka_bottleneck aka_bottleneck_of(const struct aka_shortage *shortage);

const char *aka_bottleneck_name(enum aka_bottleneck bottleneck);

/* To follow "because", as in "requests took up the workers". */
const char *aka_bottleneck_cause(enum aka_bottleneck bottleneck);

static inline bool aka_shortage_is_severe(const struct aka_shortage *shortage)
{
    return shortage->delay_us >= AKA_SEVERE_US || shortage->stalled;
}

/* Whether workers waited for a CPU, and whether the machine had none spare. */
bool aka_cpu_is_contended(const struct aka_cpu_use *cpu);
bool aka_cpu_is_used_up(const struct aka_cpu_use *cpu);

void aka_cpu_use_add(struct aka_cpu_use *sum, const struct aka_cpu_use *more);

#endif
