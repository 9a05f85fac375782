/* SPDX-License-Identifier: Apache-2.0 */
/* How short of workers a group is, as its listeners' queue shows. A group is
 * the workers that serve the same listeners. */
#ifndef AKA_PRESSURE_H
#define AKA_PRESSURE_H

#include "policy/tuning.h"

/* What a group's workers are doing at one moment. */
struct aka_load {
    uint32_t capacity;    /* the most workers it can have; 0 if not known */
    uint32_t occupied;    /* workers with a connection */
    uint32_t serving;     /* of those: running a request */
    uint32_t reclaimable; /* idle past the learned timeout */
    uint32_t protected;   /* kept by a client that may not be closed */
    uint32_t pausing;     /* of those: not known to be in a burst */
    uint32_t free;        /* prefork's children that are ready to accept */
    uint32_t with_room;   /* children of the event MPM */
    uint32_t waiting;     /* connections with no worker yet */
};

/* An eighth of the workers, and at least one. */
static inline int64_t aka_few_of(const struct aka_load *load)
{
    return aka_max(load->capacity / AKA_FEW_DIVISOR, 1);
}

/* Shared. All zeroes is a group at rest. What every request reads is kept off
 * the cache line that every connection writes. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct aka_pressure {
    _Atomic aka_us ticked_us;
    _Atomic aka_us short_us; /* when a newcomer last had to wait */
    _Atomic uint32_t waiting;

    /* The last in the queue is timed until it is served. */
    _Atomic uint32_t timed_position;
    _Atomic aka_us timed_since_us;
    _Atomic aka_us delay_us;

    /* See policy/announce.h. */
    _Atomic uint32_t announce_ppm;
    _Atomic uint32_t is_flooded; /* most workers are running requests */
    _Atomic uint32_t lacks_room; /* for protected clients to idle */

    /* See policy/reclaim.h. */
    _Atomic uint32_t freed_until; /* a position in the queue */
    _Atomic aka_us freed_us;
    _Atomic aka_us checked_us;
    _Atomic aka_us standing_us;   /* since when the queue has stood, or 0 */
    _Atomic uint32_t standing_at; /* the occupied workers at that time */

    _Alignas(64) _Atomic uint32_t served; /* connections, wrapping */
    _Atomic aka_us served_us;
    _Atomic uint64_t dither_ppm;
    _Atomic aka_us setup_us; /* means, in this shortage */
    _Atomic aka_us idle_us;
    _Atomic aka_us paused_us; /* when a long wait last ended */
    _Atomic aka_us sliced_us; /* when a time slice last did */
};

/* Notes that a connection has left the queue for a worker. */
void aka_pressure_served(struct aka_pressure *pressure, aka_us now_us);

/* How many connections are still to be served before `position`. */
uint32_t aka_pressure_ahead_of(const struct aka_pressure *pressure,
                               uint32_t position);

/* Call once a tick. */
void aka_pressure_measure(struct aka_pressure *pressure, uint32_t waiting,
                          aka_us now_us);

/* Notes that a client has had to wait for a worker. All that asks whether the
 * group is short of workers goes by this one time. */
static inline void aka_pressure_note_shortage(struct aka_pressure *pressure,
                                              aka_us now_us)
{
    AKA_STORE(&pressure->short_us, now_us);
}

/* The time since the last shortage. */
static inline aka_us aka_pressure_calm_us(const struct aka_pressure *pressure,
                                          aka_us now_us)
{
    return aka_since(AKA_LOAD(&pressure->short_us), now_us);
}

static inline bool aka_pressure_is_short(const struct aka_pressure *pressure,
                                         aka_us now_us)
{
    return aka_pressure_calm_us(pressure, now_us) < AKA_SHORT_US;
}

#endif
