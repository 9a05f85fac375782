/* SPDX-License-Identifier: Apache-2.0 */
/* All that is counted and learned for the main server, or for one virtual
 * host. Functions take its index in the state. */
#ifndef AKA_VHOST_H
#define AKA_VHOST_H

#include "aka/learn/histogram.h"
#include "aka/state/state.h"
#include "learn/auto.h"
#include "learn/knee.h"

/* Shared. The settings here are a copy for reports: each process decides by
 * its own, which differ in old children after a graceful restart. */
struct aka_vhost {
    /* What every request adds to lies in the first cache line. */
    _Alignas(64) _Atomic uint64_t usage[AKA_USAGES];
    _Atomic uint64_t counters[AKA_COUNTERS];
    _Alignas(64) char name[AKA_NAME_SIZE]; /* trust no terminator */
    _Atomic uint32_t in_use;               /* by the current configuration */
    _Atomic uint32_t learns_apart;         /* if not, only `usage` counts */
    _Atomic uint32_t mode;
    _Atomic uint32_t policy;
    _Atomic aka_us floor_us;
    _Atomic aka_us ceiling_us;
    _Atomic aka_us max_us;
    _Atomic aka_us start_us;   /* knee's */
    _Atomic uint64_t identity; /* finds it again after a restart; 0: unused */
    _Atomic uint64_t knee_digest; /* of the parameters it last ran with */
};

/* Shared. It is large, and even reading a page makes the kernel allocate it,
 * so it is left untouched until the virtual host has had a request. */
struct aka_learned {
    _Alignas(64) struct aka_histogram gaps; /* never decayed: for reports */
    struct aka_auto waits;
    struct aka_knee knee;
    struct aka_auto pauses;
    _Atomic aka_us spare_us; /* that the last response had, plus 1 */
};

static inline uint64_t aka_count(const struct aka_state *state, uint32_t vhost,
                                 enum aka_counter counter, uint64_t amount)
{
    return AKA_ADD(&state->vhosts[vhost].counters[counter], amount) + amount;
}

static inline bool aka_vhost_is_used(const struct aka_state *state,
                                     uint32_t vhost)
{
    return AKA_LOAD(&state->vhosts[vhost].counters[AKA_COUNT_REQUESTS]) != 0;
}

/* The timeout for a connection whose stock timeout is `ceiling_us`. */
aka_us aka_vhost_timeout_us(const struct aka_state *state, uint32_t vhost,
                            const struct aka_settings *settings,
                            aka_us ceiling_us);

/* The timeout by the shared copy of the settings, for reports. */
aka_us aka_vhost_reported_us(const struct aka_state *state, uint32_t vhost);

/* The same for connections in the gateway: what has been learned, and for
 * reports, what a browser was last promised of that. */
const struct aka_auto *aka_vhost_pauses(const struct aka_state *state,
                                        uint32_t vhost);
void aka_vhost_note_spare(const struct aka_state *state, uint32_t vhost,
                          aka_us spare_us);
aka_us aka_vhost_reported_promise_us(const struct aka_state *state,
                                     uint32_t vhost);

/* Teaches the policy in force one wait. See aka_auto_record(). */
void aka_vhost_record(const struct aka_state *state, uint32_t vhost,
                      const struct aka_settings *settings,
                      enum aka_outcome outcome, aka_us waited_us,
                      aka_us earlier_us, aka_us now_us);

#endif
