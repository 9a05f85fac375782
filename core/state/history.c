/* SPDX-License-Identifier: Apache-2.0 */
#include "state/history.h"

#include <string.h>

#include "state/layout.h"
#include "state/sample.h"
#include "state/shared_text.h"

/* A little less than a tick, so that no tick just misses it. */
#define SAMPLE_PERIOD_US (AKA_TICK_US * 4 / 5)

/* A few of a gateway's beats. */
#define RECENT_US (2 * AKA_SECOND)

/* Finding a cause takes about a millisecond, so not every sample does it. */
#define EXPLAIN_PERIOD_US (400 * AKA_MS)

#define FLOOD_PERIOD_US (10 * AKA_SECOND)

/* 35 years, and small enough to add up. */
#define FIELD_MAX (INT64_C(1) << 50)

static struct aka_shortage load_shortage(const struct aka_kept_shortage *kept,
                                         aka_us now_us)
{
    int64_t fields[AKA_SHORTAGE_FIELDS];
    struct aka_shortage shortage;

    for (size_t i = 0; i < AKA_SHORTAGE_FIELDS; i++) {
        fields[i] = aka_clamp(AKA_LOAD(&kept->fields[i]), 0, FIELD_MAX);
    }
    memcpy(&shortage, fields, sizeof fields);
    shortage.cause %= AKA_BOTTLENECKS;
    for (unsigned i = 0; i < AKA_COUNT_OF(kept->names); i++) {
        aka_text_load(
            shortage.culprit.names[i / AKA_CULPRITS][i % AKA_CULPRITS],
            kept->names[i], AKA_TEXT_SIZE);
    }
    if (shortage.began_us == 0 || shortage.began_us > shortage.ended_us
        || shortage.ended_us > now_us + AKA_SECOND) {
        return (struct aka_shortage){0};
    }
    return shortage;
}

static void store_shortage(struct aka_kept_shortage *kept,
                           const struct aka_shortage *shortage)
{
    int64_t fields[AKA_SHORTAGE_FIELDS];

    memcpy(fields, shortage, sizeof fields);
    for (size_t i = 0; i < AKA_SHORTAGE_FIELDS; i++) {
        AKA_STORE(&kept->fields[i], fields[i]);
    }
    for (unsigned i = 0; i < AKA_COUNT_OF(kept->names); i++) {
        aka_text_store(
            kept->names[i],
            shortage->culprit.names[i / AKA_CULPRITS][i % AKA_CULPRITS],
            AKA_TEXT_SIZE);
    }
}

/* The cause of a severe shortage that goes on and has settled, or none. */
static enum aka_bottleneck present_cause(const struct aka_history *history,
                                         aka_us now_us)
{
    const size_t ended =
        offsetof(struct aka_shortage, ended_us) / sizeof(int64_t);
    struct aka_shortage last;

    if (aka_since(AKA_LOAD(&history->last.fields[ended]), now_us)
        >= RECENT_US) {
        return AKA_BOTTLENECK_NONE;
    }
    last = load_shortage(&history->last, now_us);
    return aka_shortage_is_severe(&last)
                   && last.ended_us - last.began_us >= AKA_SETTLE_US
               ? (enum aka_bottleneck)last.cause
               : AKA_BOTTLENECK_NONE;
}

/* A pool that grows follows every start, and a rule is the operator's wish. */
bool aka_history_elect_warner(const struct aka_state *state, aka_us now_us)
{
    struct aka_history *history = &state->header->history;
    enum aka_bottleneck cause = present_cause(history, now_us);

    return cause != AKA_BOTTLENECK_NONE && cause != AKA_BOTTLENECK_STARTING
           && cause != AKA_BOTTLENECK_RULE
           && aka_elect(&history->warned_us[cause], AKA_WARN_PERIOD_US, now_us);
}

bool aka_history_elect_flood_warner(const struct aka_state *state,
                                    aka_us now_us)
{
    struct aka_history *history = &state->header->history;

    return present_cause(history, now_us) == AKA_BOTTLENECK_ADDRESS
           && aka_elect(&history->flood_warned_us, FLOOD_PERIOD_US, now_us);
}

/* Steps count from 1, so that a point of zeroes has none. */
static int64_t step_at(enum aka_scale scale, aka_us now_us)
{
    return now_us / aka_scale_step_us(scale) + 1;
}

static struct aka_period load_period(const struct aka_point *points,
                                     int64_t step)
{
    const struct aka_point *point = &points[(uint32_t)step % AKA_SCALE_STEPS];
    struct aka_period period = {.known = step > 0
                                         && atomic_load(&point->step) == step};

    for (unsigned i = 0; period.known && i < AKA_PEAKS; i++) {
        period.peaks[i] = AKA_LOAD(&point->peaks[i]);
    }
    return period;
}

static void raise_peaks(struct aka_period *period,
                        const struct aka_sample *sample)
{
    const struct aka_workers *workers = &sample->workers;
    const int64_t values[AKA_PEAKS] = {
        [AKA_PEAK_SERVING] = workers->in_state[AKA_WORKER_SERVING],
        [AKA_PEAK_OCCUPIED] = workers->occupied,
        [AKA_PEAK_HELD] = sample->gateway.gauges.held,
        [AKA_PEAK_DELAY_MS] = workers->delay_us / AKA_MS,
        [AKA_PEAK_TIMEOUT_MS] = sample->timeout_us / AKA_MS,
        [AKA_PEAK_MEMORY_MB] = (int64_t)(sample->memory.used_bytes >> 20),
        [AKA_PEAK_CHILD_KB] = (int64_t)(sample->memory.child_bytes >> 10),
    };

    period->known = true;
    for (unsigned i = 0; i < AKA_PEAKS; i++) {
        period->peaks[i] =
            (uint32_t)aka_clamp(values[i], period->peaks[i], UINT32_MAX);
    }
}

static void record_peaks(struct aka_point *points, int64_t step,
                         const struct aka_sample *sample)
{
    struct aka_point *point = &points[step % AKA_SCALE_STEPS];
    struct aka_period period = load_period(points, step);

    raise_peaks(&period, sample);
    for (unsigned i = 0; i < AKA_PEAKS; i++) {
        AKA_STORE(&point->peaks[i], period.peaks[i]);
    }
    atomic_store(&point->step, (uint32_t)step);
}

aka_us aka_history_note_backlog(const struct aka_state *state, uint32_t backlog,
                                aka_us now_us)
{
    struct aka_history *history = &state->header->history;
    aka_us standing_us =
        backlog > 0 ? aka_history_standing_us(state, now_us) : 0;

    if (standing_us == 0) {
        AKA_STORE(&history->standing_us, backlog > 0 ? now_us : 0);
        AKA_STORE(&history->standing_at, aka_history_admitted(state));
    }
    return standing_us;
}

/* A newcomer tells of a wait that is over. If the pool is no longer full, only
 * a sample from within that wait can show what had filled it. */
static bool has_missed_cause(const struct aka_sample *sample,
                             const struct aka_shortage *shortage,
                             aka_us waited_us, aka_us now_us)
{
    return sample->workers.occupied < sample->workers.capacity
           && aka_since(shortage->ended_us, now_us) < waited_us;
}

/* Not inline, so that only a shortage takes so much stack. */
__attribute__((noinline)) static void
record_shortage(const struct aka_state *state, struct aka_sample *sample,
                aka_us waited_us, aka_top_fn *read_top, aka_us now_us)
{
    struct aka_history *history = &state->header->history;
    struct aka_shortage shortage = load_shortage(&history->last, now_us);
    uint32_t newest = AKA_LOAD(&history->newest_incident) % AKA_INCIDENTS;
    struct aka_top top = {0};
    bool is_new;

    if (has_missed_cause(sample, &shortage, waited_us, now_us)) {
        sample->bottleneck = (enum aka_bottleneck)shortage.cause;
        sample->culprit = shortage.culprit;
    }
    else {
        if (read_top) {
            read_top(state, &top, now_us);
        }
        aka_sample_explain(sample, &top);
    }
    is_new = aka_shortage_extend(&shortage, sample, now_us);
    store_shortage(&history->last, &shortage);
    if (aka_shortage_is_severe(&shortage)) {
        newest = (newest + is_new) % AKA_INCIDENTS;
        store_shortage(&history->incidents[newest], &shortage);
        AKA_STORE(&history->newest_incident, newest);
    }
}

void aka_history_record(const struct aka_state *state,
                        const struct aka_observation *seen,
                        aka_top_fn *read_top, aka_us now_us)
{
    struct aka_history *history = &state->header->history;
    struct aka_sample sample;

    if (!aka_elect(&history->sampled_us, SAMPLE_PERIOD_US, now_us)
        && seen->waited_us == 0) {
        return;
    }
    sample = aka_sample_take(state, seen, now_us);
    if (sample.workers.is_queueing
        && (aka_elect(&history->explained_us, EXPLAIN_PERIOD_US, now_us)
            || seen->waited_us >= AKA_STALL_US)) {
        record_shortage(state, &sample, seen->waited_us, read_top, now_us);
    }
    aka_history_note_backlog(
        state, sample.gateway.processes ? 0 : seen->backlog, now_us);
    for (unsigned scale = 0; scale < AKA_SCALES; scale++) {
        record_peaks(history->points[scale], step_at(scale, now_us), &sample);
    }
}

static bool is_relevant(const struct aka_shortage *shortage,
                        const struct aka_sample *sample, aka_us now_us)
{
    return aka_since(shortage->ended_us, now_us) < AKA_DURATION_MAX
           && shortage->configuration == sample->configuration;
}

static void read_shortages(const struct aka_state *state,
                           const struct aka_sample *sample,
                           struct aka_history_report *report, aka_us now_us)
{
    const struct aka_history *history = &state->header->history;
    uint32_t newest = AKA_LOAD(&history->newest_incident) % AKA_INCIDENTS;
    bool is_new = false;
    uint32_t count = 0;

    report->last = load_shortage(&history->last, now_us);
    if (sample->workers.is_queueing) {
        is_new = aka_shortage_extend(&report->last, sample, now_us);
    }
    report->incidents[0] = report->last;
    count += aka_shortage_is_severe(&report->last);
    for (uint32_t i = count && !is_new;
         i < AKA_INCIDENTS && count < AKA_INCIDENTS; i++) {
        report->incidents[count] = load_shortage(
            &history->incidents[(newest + AKA_INCIDENTS - i) % AKA_INCIDENTS],
            now_us);
        count += report->incidents[count].began_us > 0;
    }
    report->incident_count = count;

    /* A passing queue must not hide a severe shortage before it. */
    report->for_advice =
        is_relevant(report->incidents, sample, now_us) ? report->incidents[0]
        : is_relevant(&report->last, sample, now_us)   ? report->last
                                                     : (struct aka_shortage){0};
}

void aka_history_read(const struct aka_state *state,
                      const struct aka_observation *seen,
                      const struct aka_top *top,
                      struct aka_history_report *report, aka_us now_us)
{
    const struct aka_history *history = &state->header->history;
    struct aka_sample sample = aka_sample_take(state, seen, now_us);

    report->workers = sample.workers;
    report->gateway = sample.gateway;
    report->memory = sample.memory;
    aka_sample_explain(&sample, top);
    read_shortages(state, &sample, report, now_us);
    for (unsigned scale = 0; scale < AKA_SCALES; scale++) {
        int64_t first = step_at(scale, now_us) - (AKA_SCALE_STEPS - 1);

        for (unsigned i = 0; i < AKA_SCALE_STEPS; i++) {
            report->periods[scale][i] =
                load_period(history->points[scale], first + i);
        }
        raise_peaks(&report->periods[scale][AKA_SCALE_STEPS - 1], &sample);
    }
}
