/* SPDX-License-Identifier: Apache-2.0 */
/* From single samples, which can mislead, to one cause for a whole spell. */
#include "state/layout.h"
#include "state/sample.h"

/* A sample says little of the time long before it. */
#define WEIGHT_MAX_US AKA_SECOND

/* What was seen fades over about this long, since one trouble can follow
 * another with no pause. */
#define FADE_US (10 * AKA_SECOND)

/* A shortage is over after a pause this long, which is more than the time
 * between two looks by httpd's parent. */
#define PAUSE_US (15 * AKA_SECOND)

static enum aka_bottleneck longest_seen(const struct aka_shortage *shortage)
{
    enum aka_bottleneck longest = AKA_BOTTLENECK_NONE;

    for (unsigned i = 1; i < AKA_BOTTLENECKS; i++) {
        if (shortage->seen_us[i] > shortage->seen_us[longest]) {
            longest = i;
        }
    }
    return longest;
}

/* Three workers that never sleep wait a third of their time on two CPUs. */
enum aka_bottleneck aka_bottleneck_of(const struct aka_shortage *shortage)
{
    enum aka_bottleneck longest = longest_seen(shortage);

    return longest > AKA_BOTTLENECK_CPU
                   && shortage->cpu.runnable_us > shortage->cpu.worker_us / 3
               ? AKA_BOTTLENECK_CPU
               : longest;
}

/* A busy server may be mildly short all day, for another reason than the one
 * that now makes requests wait long. So of what came before, only a sample
 * from within that wait is kept. */
static struct aka_shortage turn_severe(const struct aka_shortage *mild,
                                       aka_us delay_us, aka_us now_us)
{
    struct aka_shortage severe = {.began_us = now_us,
                                  .configuration = mild->configuration};

    if (aka_since(mild->ended_us, now_us) <= delay_us) {
        severe.waiting = mild->waiting;
        severe.culprit = mild->culprit;
        severe.seen_us[mild->latest % AKA_BOTTLENECKS] =
            aka_min(delay_us, WEIGHT_MAX_US);
    }
    return severe;
}

static void add_cause(struct aka_shortage *shortage,
                      const struct aka_sample *sample, aka_us weight_us)
{
    struct aka_cpu_use *cpu = &shortage->cpu;
    enum aka_bottleneck before = longest_seen(shortage);
    int64_t part = FADE_US / weight_us;

    for (unsigned i = 0; i < AKA_BOTTLENECKS; i++) {
        shortage->seen_us[i] -= shortage->seen_us[i] / part;
    }
    cpu->worker_us -= cpu->worker_us / part;
    cpu->runnable_us -= cpu->runnable_us / part;
    cpu->machine_us -= cpu->machine_us / part;
    cpu->busy_us -= cpu->busy_us / part;
    shortage->seen_us[sample->bottleneck] += weight_us;
    shortage->latest = sample->bottleneck;
    /* Requests that began together end together, and then few are seen. */
    if (sample->bottleneck == longest_seen(shortage)
        && (sample->bottleneck != before
            || 2 * sample->culprit.running > shortage->culprit.running)) {
        shortage->culprit = sample->culprit;
    }
}

void aka_shortage_extend(struct aka_shortage *shortage,
                         const struct aka_sample *sample, aka_us now_us)
{
    const struct aka_workers *workers = &sample->workers;
    bool is_severe = workers->is_stalled || workers->delay_us >= AKA_SEVERE_US;
    aka_us pause_us = aka_since(shortage->ended_us, now_us);

    if (pause_us - workers->delay_us > PAUSE_US || shortage->began_us == 0
        || shortage->configuration != sample->configuration) {
        *shortage = (struct aka_shortage){
            .began_us = now_us, .configuration = sample->configuration};
        pause_us = workers->is_stalled ? WEIGHT_MAX_US : AKA_TICK_US;
    }
    if (is_severe && !aka_shortage_is_severe(shortage)) {
        *shortage = turn_severe(shortage, workers->delay_us, now_us);
    }
    else if (!is_severe && aka_shortage_is_severe(shortage)) {
        return;
    }
    shortage->began_us =
        aka_clamp(now_us - workers->delay_us, 1, shortage->began_us);
    shortage->ended_us = aka_max(shortage->ended_us, now_us);
    shortage->delay_us = aka_max(shortage->delay_us, workers->delay_us);
    shortage->waiting = aka_max(shortage->waiting, workers->waiting);
    shortage->stalled |= workers->is_stalled;
    add_cause(shortage, sample, aka_clamp(pause_us, 1, WEIGHT_MAX_US));
}
