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

/* What else a reader should know of the vhost. It may be empty. */
struct aka_sentence aka_remark(const struct aka_snapshot *snapshot,
                               const struct aka_vhost_report *vhost);

/* The gateway's status as a word, as "on", "off" or "impossible", and in full.
 */
const char *aka_gateway_name(const struct aka_snapshot *snapshot);
const char *aka_sharing_name(const struct aka_snapshot *snapshot);
const char *aka_gateway_reason(const struct aka_snapshot *snapshot);

/* Of what goes direct and why. It is empty past the last. */
struct aka_sentence aka_describe_direct(const struct aka_snapshot *snapshot,
                                        uint32_t index);

/* "on", "off" or "impossible", and why. */
const char *aka_budget_name(const struct aka_snapshot *snapshot);
const char *aka_budget_reason(const struct aka_snapshot *snapshot);

#endif
