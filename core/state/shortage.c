/* SPDX-License-Identifier: Apache-2.0 */
/* From single samples, which can mislead, to one cause for a whole spell. */
#include "state/layout.h"
#include "state/sample.h"

/* A sample says little of the time long before it. */
#define WEIGHT_MAX_US AKA_SECOND

/* A shortage is over after a pause this long, which is more than the time
 * between two looks by httpd's parent. */
#define PAUSE_US (15 * AKA_SECOND)

/* The longest that the rush after an outage is taken for its recovery. */
#define RECOVERY_MAX_US (60 * AKA_SECOND)

static bool is_outage(int64_t cause)
{
    return cause == AKA_BOTTLENECK_STUCK || cause == AKA_BOTTLENECK_BACKEND;
}

/* Other causes take over once they have outweighed this one for some seconds,
 * with a queue that is not shrinking. One that shrinks is only recovering. In
 * a young shortage, whose cause is still showing, two samples are enough. */
static bool is_superseded(struct aka_shortage *shortage,
                          const struct aka_sample *sample, aka_us weight_us)
{
    bool is_young = shortage->ended_us - shortage->began_us < AKA_SETTLE_US;
    aka_us needed_us =
        is_outage(shortage->cause) && !is_outage(sample->bottleneck)
            ? aka_clamp(shortage->confirmed_us - shortage->began_us,
                        AKA_SETTLE_US, RECOVERY_MAX_US)
            : AKA_SETTLE_US;

    if (sample->bottleneck == shortage->cause) {
        shortage->rival_us = aka_max(shortage->rival_us - weight_us, 0);
        return false;
    }
    if (shortage->rival_us == 0) {
        shortage->rival_waiting = sample->workers.waiting;
    }
    shortage->rival_us += weight_us;
    if (shortage->rival_us < (is_young ? weight_us + 1 : needed_us)) {
        return false;
    }
    shortage->rival_us = 0;
    return is_young || sample->workers.waiting >= shortage->rival_waiting;
}

bool aka_shortage_extend(struct aka_shortage *shortage,
                         const struct aka_sample *sample, aka_us now_us)
{
    const struct aka_workers *workers = &sample->workers;
    bool is_severe = workers->is_stalled || workers->delay_us >= AKA_SEVERE_US;
    aka_us pause_us = aka_since(shortage->ended_us, now_us);

    /* A busy server may be mildly short all day, for another reason than the
     * one that now makes requests wait long. */
    bool is_new = pause_us - workers->delay_us > PAUSE_US
                  || shortage->began_us == 0
                  || shortage->configuration != sample->configuration
                  || (is_severe && !aka_shortage_is_severe(shortage));

    if (is_new) {
        *shortage = (struct aka_shortage){
            .began_us = aka_max(now_us - workers->delay_us, 1),
            .configuration = sample->configuration};
    }
    else if (!is_severe && aka_shortage_is_severe(shortage)) {
        return false;
    }
    if (is_new || !is_severe) {
        shortage->cause = sample->bottleneck;
    }
    else if (is_superseded(shortage, sample,
                           aka_min(pause_us, WEIGHT_MAX_US))) {
        /* A cause that never had the time to be confirmed is only corrected. */
        is_new =
            shortage->confirmed_us - shortage->began_us > 2 * AKA_SETTLE_US;
        if (is_new) {
            *shortage = (struct aka_shortage){
                .began_us = aka_max(now_us - AKA_SETTLE_US, 1),
                .configuration = sample->configuration};
        }
        shortage->cause = sample->bottleneck;
    }
    shortage->ended_us = aka_max(shortage->ended_us, now_us);
    shortage->delay_us = aka_max(shortage->delay_us, workers->delay_us);
    shortage->waiting = aka_max(shortage->waiting, workers->waiting);
    shortage->stalled |= workers->is_stalled;
    if (sample->bottleneck == shortage->cause) {
        shortage->confirmed_us = now_us;
        /* Requests that began together end together, and then none is seen. */
        if (sample->culprit.routes_running > 0
            || !*shortage->culprit.names[AKA_TOP_ROUTES][0]
            || (sample->culprit.running > 0
                && !*sample->culprit.names[AKA_TOP_ROUTES][0])) {
            shortage->culprit = sample->culprit;
        }
    }
    return is_new;
}
