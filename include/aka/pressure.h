/* How short of workers a pool is, and what `auto` does about it. */
#ifndef AKA_PRESSURE_H
#define AKA_PRESSURE_H

#include "aka/base.h"

#define AKA_TICK_US (50 * AKA_MS)
#define AKA_PPM 1000000

/* One look at a pool. */
struct aka_load {
    uint32_t capacity; /* the most workers it can have; 0 if not known */
    uint32_t occupied; /* workers with a connection */
    uint32_t ripe;     /* of those: idle and free to be reclaimed */
    uint32_t held;     /* of those: kept alive for a protected client */
    uint32_t waiting;  /* connections with no worker yet */
};

/* The worker time that a request takes besides being answered. */
enum aka_cost {
    AKA_COST_IDLE,  /* on a connection kept alive: the wait for it */
    AKA_COST_SETUP, /* on a new one: from the accept until it is read */
    AKA_COSTS
};

/* Shared. All zeroes is a pool at rest. What every request reads is kept off
 * the cache line that every connection writes. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct aka_pressure {
    _Atomic aka_us ticked_us;
    _Atomic aka_us short_us; /* when a newcomer last had to wait */
    _Atomic uint32_t announce_ppm;
    _Atomic uint32_t crowded; /* no room for protected clients to idle */
    _Atomic uint32_t waiting;
    _Atomic int32_t integral_ppm;

    /* The last in the queue is timed until it is served. */
    _Atomic uint32_t timed_place;
    _Atomic aka_us timed_since_us;
    _Atomic aka_us delay_us;

    /* Workers that were reclaimed and have not taken a newcomer yet. */
    _Atomic aka_us reclaimed_us;
    _Atomic uint32_t reclaimed_until;

    /* The occupancy at which the pool last proved to be full. */
    _Atomic uint32_t full_at;
    _Atomic aka_us full_us;

    _Alignas(64) _Atomic uint32_t served; /* connections, wrapping */
    _Atomic uint64_t dither_ppm;
    _Atomic aka_us costs_us[AKA_COSTS]; /* means */
};

/* Private to whoever watches the queue. All zeroes: nobody is waiting. */
struct aka_watch {
    aka_us since_us;
    uint32_t occupied;
};

/* Notes that a connection has left the queue for a worker. */
void aka_pressure_served(struct aka_pressure *pressure, aka_us now_us);

/* Adds a sample of what a worker spent. Ignored unless the pool is short. */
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

/* How many idle connections to reclaim now. While `load->waiting` is not
 * zero, ask again every millisecond or so. */
uint32_t aka_pressure_need(struct aka_pressure *pressure,
                           struct aka_watch *watch, const struct aka_load *load,
                           aka_us now_us);

/* Notes that `count` workers are on their way to the queue. */
void aka_pressure_reclaimed(struct aka_pressure *pressure, uint32_t count,
                            aka_us now_us);

/* Whether this response is one of the share that announces a close. */
bool aka_pressure_announces(struct aka_pressure *pressure);

/* Whether a newcomer has had to wait in the last few seconds. */
bool aka_pressure_is_short(const struct aka_pressure *pressure, aka_us now_us);

/* The most workers that protected connections may hold. */
uint32_t aka_protected_limit(uint32_t capacity);

#endif
