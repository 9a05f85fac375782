/* SPDX-License-Identifier: Apache-2.0 */
/* How short of workers a group is, and what `auto` does about it. */
#ifndef AKA_PRESSURE_H
#define AKA_PRESSURE_H

#include "aka/base.h"

#define AKA_TICK_US (50 * AKA_MS)

#define AKA_FREE_UNKNOWN UINT32_MAX

/* One look at a group. */
struct aka_load {
    uint32_t capacity;  /* the most workers it can have; 0 if not known */
    uint32_t occupied;  /* workers with a connection */
    uint32_t offers;    /* of those: willing to close it */
    uint32_t pinned;    /* of those: kept by a client that is protected */
    uint32_t free;      /* workers ready to accept, or AKA_FREE_UNKNOWN */
    uint32_t with_room; /* event children */
    uint32_t waiting;   /* connections with no worker yet */
};

/* The worker time that a request takes besides being answered. */
enum aka_cost {
    AKA_COST_IDLE,  /* on a connection kept alive: the wait for it */
    AKA_COST_SETUP, /* on a new one: from the accept until it is read */
    AKA_COSTS
};

/* Shared. All zeroes is a group at rest. What every request reads is kept off
 * the cache line that every connection writes. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct aka_pressure {
    _Atomic aka_us ticked_us;
    _Atomic aka_us short_us; /* when a newcomer last had to wait */
    _Atomic uint32_t announce_ppm;
    _Atomic uint32_t crowded;   /* no room for protected clients to idle */
    _Atomic uint32_t rotations; /* turns to end, for those who waited long */
    _Atomic uint32_t pinned;
    _Atomic uint32_t waiting;
    _Atomic int32_t integral_ppm;

    /* The last in the queue is timed until it is served. */
    _Atomic uint32_t timed_place;
    _Atomic aka_us timed_since_us;
    _Atomic aka_us delay_us;

    /* Workers that were picked and have not taken a newcomer yet. */
    _Atomic aka_us picked_us;
    _Atomic uint32_t picked_until;

    /* Since when the queue has stood, with no more workers joining in. */
    _Atomic aka_us looked_us;
    _Atomic aka_us standing_us; /* 0: nobody is waiting */
    _Atomic uint32_t standing_at;
    _Atomic aka_us seen_standing_us;

    /* The occupancy at which the group last proved to be full. */
    _Atomic uint32_t full_at;
    _Atomic aka_us full_us;

    _Alignas(64) _Atomic uint32_t served; /* connections, wrapping */
    _Atomic uint64_t dither_ppm;
    _Atomic aka_us costs_us[AKA_COSTS]; /* means */
};

/* Notes that a connection has left the queue for a worker. */
void aka_pressure_served(struct aka_pressure *pressure, aka_us now_us);

/* Adds a sample of what a worker spent. Ignored unless the group is short. */
void aka_pressure_note_cost(struct aka_pressure *pressure, enum aka_cost cost,
                            aka_us spent_us, aka_us now_us);

static inline void aka_pressure_note_shortage(struct aka_pressure *pressure,
                                              aka_us now_us)
{
    AKA_STORE(&pressure->short_us, now_us);
}

/* Call once a tick, with the time since the last and the learned timeout. */
void aka_pressure_update(struct aka_pressure *pressure,
                         const struct aka_load *load, aka_us timeout_us,
                         aka_us elapsed_us, aka_us now_us);

/* How many offers to pick now. */
uint32_t aka_pressure_need(struct aka_pressure *pressure,
                           const struct aka_load *load, aka_us now_us);

/* Notes that one more worker is on its way to the queue, and returns whether
 * those before it are overdue. The second takes one back. */
bool aka_pressure_picked(struct aka_pressure *pressure, aka_us now_us);
void aka_pressure_declined(struct aka_pressure *pressure);

/* Whether this response is one of the share that announces a close. */
bool aka_pressure_announces(struct aka_pressure *pressure, bool is_protected);

/* Whether this connection is to end its turn. */
bool aka_pressure_rotates(struct aka_pressure *pressure);

/* Whether a newcomer has had to wait in the last few seconds. */
bool aka_pressure_is_short(const struct aka_pressure *pressure, aka_us now_us);

#endif
