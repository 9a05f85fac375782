/* SPDX-License-Identifier: Apache-2.0 */
/* What the server is doing now and why: as a word, and as one sentence. */
#ifndef AKA_REPORT_ACTIVITY_H
#define AKA_REPORT_ACTIVITY_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

enum aka_activity {
    AKA_ACTIVITY_INACTIVE,
    AKA_ACTIVITY_OFF,
    AKA_ACTIVITY_READY, /* no request yet */
    AKA_ACTIVITY_OBSERVING,
    AKA_ACTIVITY_EXPIRING, /* knee, which acts at any load */
    AKA_ACTIVITY_RESTING,
    AKA_ACTIVITY_SHARING, /* the gateway holds connections */
    AKA_ACTIVITY_RECLAIMING,
    AKA_ACTIVITY_ANNOUNCING,
    AKA_ACTIVITY_SATURATED
};

enum aka_activity aka_activity_of(const struct aka_snapshot *snapshot,
                                  const struct aka_vhost_report *vhost);
const char *aka_activity_name(enum aka_activity activity);

struct aka_sentence aka_explain(const struct aka_snapshot *snapshot,
                                const struct aka_vhost_report *vhost);

/* How reports tell whether a part of the module is at work. */
struct aka_feature_status {
    const char *name;
    const char *state; /* "on", "off" or "impossible" */
    const char *reason;
};

const struct aka_feature_status *
aka_gateway_of(const struct aka_snapshot *snapshot);
const struct aka_feature_status *
aka_budget_of(const struct aka_snapshot *snapshot);

/* Both of those and HTTP/2, then what goes direct and why. Empty past the last.
 */
struct aka_sentence aka_describe_setup(const struct aka_snapshot *snapshot,
                                       uint32_t index);

#endif
