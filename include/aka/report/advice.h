/* SPDX-License-Identifier: Apache-2.0 */
/* What the operator should do, going by the last day. */
#ifndef AKA_REPORT_ADVICE_H
#define AKA_REPORT_ADVICE_H

#include "aka/report/output.h"
#include "aka/report/snapshot.h"

/* Those after AKA_VERDICT_COPING ask for something to be done. */
enum aka_verdict {
    AKA_VERDICT_UNKNOWN, /* it is off, or has seen no request */
    AKA_VERDICT_ENOUGH,
    AKA_VERDICT_COPING, /* there was a shortage, but nobody waited long */
    AKA_VERDICT_TURN_ON,
    AKA_VERDICT_USE_EVENT,
    AKA_VERDICT_LOWER_TIMEOUT,
    AKA_VERDICT_MORE_WORKERS,
    AKA_VERDICT_FASTER_REQUESTS, /* more workers are not known to help */
    AKA_VERDICT_MORE_MEMORY,
    AKA_VERDICT_MORE_CPU,
    AKA_VERDICT_MORE_SPARES,
    AKA_VERDICT_LIMIT_FLOOD,
    AKA_VERDICT_FIX_ROUTE,
    AKA_VERDICT_FIX_BACKEND,
    AKA_VERDICT_OFFLOAD_TRANSFERS
};

/* The sentences may have a client's text in them. */
struct aka_advice {
    enum aka_verdict verdict;
    struct aka_sentence finding;
    struct aka_sentence remedy; /* may be empty */
    struct aka_sentence rule;   /* a line to paste; empty if none would help */
};

struct aka_advice aka_advice_of(const struct aka_snapshot *snapshot);

/* Why requests waited and for how long, and who was behind it. */
struct aka_sentence aka_describe_shortage(const struct aka_shortage *shortage);

/* When it began, in seconds since 1970, and in local time. */
int64_t aka_shortage_time(const struct aka_snapshot *snapshot,
                          const struct aka_shortage *shortage);
struct aka_figure aka_shortage_date(const struct aka_snapshot *snapshot,
                                    const struct aka_shortage *shortage);

const char *aka_verdict_name(enum aka_verdict verdict);
const char *aka_bottleneck_name(const struct aka_shortage *shortage);

/* How many children of the day's largest size fit in the budget, or 0 if that
 * is not known. The size at present would be that of a quiet hour. */
uint32_t aka_workers_that_fit(const struct aka_snapshot *snapshot);

#endif
