/* SPDX-License-Identifier: Apache-2.0 */
/* A private copy of what there is to report. Every value in it has been
 * checked or bounded, so a renderer needs to trust nothing else. */
#ifndef AKA_REPORT_SNAPSHOT_H
#define AKA_REPORT_SNAPSHOT_H

#include "aka/learn/histogram.h"
#include "aka/state/history.h"

#define AKA_MB (UINT64_C(1) << 20)

/* Reports for people show this many virtual hosts besides the main server. */
#define AKA_VHOSTS_SHOWN 10U

/* No bin in a snapshot is larger, so that their sum cannot overflow. */
#define AKA_REPORT_BIN_MAX (UINT64_C(1) << 44)

/* The main server, or a virtual host. One that does not learn apart has only
 * its name and usage. */
struct aka_vhost_report {
    char name[AKA_NAME_SIZE + 8]; /* printable ASCII; unique among vhosts */
    enum aka_mode mode;
    enum aka_policy policy;
    bool learns_apart;
    bool learned;
    bool is_shown; /* in reports for people */
    aka_us timeout_us;
    aka_us floor_us;
    aka_us ceiling_us;
    aka_us gateway_timeout_us; /* what the gateway promises; 0 without one */
    aka_us max_us;
    uint64_t counters[AKA_COUNTERS];
    uint64_t usage[AKA_USAGES];
    uint64_t gaps[AKA_BINS];
};

struct aka_snapshot {
    enum aka_variant variant;
    enum aka_model model;
    enum aka_inactive inactive;
    bool stateless; /* the host is loaded, but has no shared state */
    bool hides_clients;
    int64_t unix_time; /* at which it was taken */
    aka_us taken_us;
    aka_us age_us;
    struct aka_history_report history;
    struct aka_direct_reasons direct;
    struct aka_http2_report http2;
    struct aka_top top;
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
                       const struct aka_observation *seen, aka_us now_us);

/* Removes all that visitors have sent, and their addresses. */
void aka_snapshot_hide_clients(struct aka_snapshot *snapshot);

uint32_t aka_day_peak(const struct aka_snapshot *snapshot, enum aka_peak peak);

/* Since it was last seen; 0 if there is none. */
aka_us aka_shortage_ago_us(const struct aka_snapshot *snapshot,
                           const struct aka_shortage *shortage);

/* Shows the vhosts of this name instead of the busiest, and returns whether
 * there is one. The name may lack its port. */
bool aka_snapshot_show_only(struct aka_snapshot *snapshot, const char *name);

static inline bool aka_is_inactive(const struct aka_snapshot *snapshot)
{
    return snapshot->stateless || snapshot->inactive != AKA_ACTIVE;
}

/* Whether the vhost's connections are being watched at all. */
bool aka_vhost_is_active(const struct aka_snapshot *snapshot,
                         const struct aka_vhost_report *vhost);

/* Whether turning it on would bring a gateway. */
static inline bool aka_would_have_gateway(const struct aka_snapshot *snapshot,
                                          const struct aka_vhost_report *vhost)
{
    return vhost->mode == AKA_MODE_OBSERVE && vhost->policy == AKA_POLICY_AUTO
           && (snapshot->history.gateway.status == AKA_GATEWAY_NOT_AUTO
               || snapshot->history.gateway.status == AKA_GATEWAY_ON);
}

/* False if every connection waits in the gateway, which closes none early. */
static inline bool aka_timeout_applies(const struct aka_snapshot *snapshot)
{
    return snapshot->history.gateway.status != AKA_GATEWAY_ON
           || snapshot->direct.count > 0;
}

const char *aka_variant_name(enum aka_variant variant);
const char *aka_model_name(enum aka_model model);

#endif
