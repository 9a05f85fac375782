/* SPDX-License-Identifier: Apache-2.0 */
/* A private copy of what there is to report. Every value in it has been
 * checked or bounded, so a renderer needs to trust nothing else. */
#ifndef AKA_REPORT_SNAPSHOT_H
#define AKA_REPORT_SNAPSHOT_H

#include "aka/state/gateway_report.h"
#include "aka/learn/histogram.h"
#include "aka/state/history.h"
#include "aka/memory.h"

#define AKA_NAME_SIZE 128U
#define AKA_HISTORY_POINTS 150U
#define AKA_HISTORY_STEP_US (2 * AKA_SECOND)
#define AKA_DAY_POINTS 144U
#define AKA_DAY_STEP_US (600 * AKA_SECOND)
#define AKA_MB (UINT64_C(1) << 20)

/* Reports for people show this many virtual hosts besides the main server. */
#define AKA_VHOSTS_SHOWN 10U

/* No count in a snapshot is larger, so that none overflows when it is summed
 * over the bins or turned into a share. */
#define AKA_REPORT_BIN_MAX (UINT64_C(1) << 44)
#define AKA_REPORT_WORKERS_MAX (1U << 24)

/* The main server, or a virtual host that learns apart. */
struct aka_vhost_report {
    char name[AKA_NAME_SIZE + 8]; /* printable ASCII; unique among vhosts */
    enum aka_mode mode;
    enum aka_policy policy;
    bool learned;
    bool is_shown; /* in reports for people */
    aka_us timeout_us;
    aka_us floor_us;
    aka_us ceiling_us;
    uint64_t counters[AKA_COUNTERS];
    uint64_t gaps[AKA_BINS];
    uint32_t history_timeout_ms[AKA_HISTORY_POINTS]; /* 0: none */
};

struct aka_moment {
    bool known; /* false while there was no traffic */
    uint32_t occupied;
    uint32_t serving;
    uint32_t idle;
    uint32_t silent;
};

enum aka_peak {
    AKA_PEAK_SERVING,
    AKA_PEAK_OCCUPIED,
    AKA_PEAK_DELAY_MS,
    AKA_PEAK_MEMORY_MB,
    AKA_PEAK_CHILD_KB,
    AKA_PEAKS
};

/* One step of the day. */
struct aka_period {
    bool known;
    uint32_t peaks[AKA_PEAKS];
};

/* Histories run from the oldest step to the present one. */
struct aka_snapshot {
    enum aka_variant variant;
    enum aka_model model;
    enum aka_inactive inactive;
    enum aka_sharing sharing;
    bool stateless; /* the host is loaded, but has no shared state */
    aka_us taken_us;
    aka_us age_us;
    struct aka_gateway_report gateway;
    struct aka_direct_reasons direct;
    struct aka_workers workers;
    struct aka_memory_report memory;
    struct aka_shortage last_shortage;

    /* For advice: the last severe one of the day under the present settings,
     * or else the last. */
    struct aka_shortage telling_shortage;
    struct aka_period day[AKA_DAY_POINTS];
    struct aka_moment history[AKA_HISTORY_POINTS];
    uint32_t vhosts_hidden;
    uint32_t vhost_count; /* the main server, then the others by name */
    struct aka_vhost_report vhosts[];
};

/* The memory that a snapshot of `state` needs. Here and below, `state` is NULL
 * for a host that is loaded but has none. */
size_t aka_snapshot_bytes(const struct aka_state *state);

/* Fills aka_snapshot_bytes() of memory, and writes nothing to the state.
 * `variant` counts only if there is no state to name one. */
void aka_snapshot_take(struct aka_snapshot *snapshot,
                       const struct aka_state *state, enum aka_variant variant,
                       const struct aka_look *look, aka_us now_us);

uint32_t aka_day_peak(const struct aka_snapshot *snapshot, enum aka_peak peak);

/* Since it was last seen; 0 if there is none. */
aka_us aka_shortage_ago_us(const struct aka_snapshot *snapshot,
                           const struct aka_shortage *shortage);

/* Shows the vhosts of this name instead of the busiest, and returns whether
 * there is one. The name may lack its port. */
bool aka_snapshot_show_only(struct aka_snapshot *snapshot, const char *name);

/* Whether the vhost's connections are being watched at all. */
bool aka_vhost_is_active(const struct aka_snapshot *snapshot,
                         const struct aka_vhost_report *vhost);

const char *aka_variant_name(enum aka_variant variant);
const char *aka_model_name(enum aka_model model);

#endif
