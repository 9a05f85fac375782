/* SPDX-License-Identifier: Apache-2.0 */
#include "state/history.h"

#include <string.h>

#include "state/layout.h"
#include "state/sample.h"

/* A little less than a tick, so that no tick just misses it. */
#define SAMPLE_PERIOD_US (AKA_TICK_US * 4 / 5)

/* A sample says little of the time long before it. */
#define SAMPLE_WEIGHT_MAX_US AKA_SECOND

/* A shortage is over after a pause this long, which is more than the time
 * between two looks by httpd's parent. */
#define PAUSE_US (15 * AKA_SECOND)

#define RECENT_US (2 * AKA_SECOND)

/* 35 years, and small enough to add up. */
#define WORD_MAX (INT64_C(1) << 50)

static struct aka_shortage load_shortage(const struct aka_kept_shortage *kept,
                                         aka_us now_us)
{
    int64_t words[AKA_COUNT_OF(kept->words)];
    struct aka_shortage shortage;

    for (size_t i = 0; i < AKA_COUNT_OF(words); i++) {
        words[i] = aka_clamp(AKA_LOAD(&kept->words[i]), 0, WORD_MAX);
    }
    memcpy(&shortage, words, sizeof shortage);
    if (shortage.began_us == 0 || shortage.began_us > shortage.ended_us
        || shortage.ended_us > now_us + AKA_SECOND) {
        return (struct aka_shortage){0};
    }
    return shortage;
}

static void store_shortage(struct aka_kept_shortage *kept,
                           const struct aka_shortage *shortage)
{
    int64_t words[AKA_COUNT_OF(kept->words)];

    memcpy(words, shortage, sizeof words);
    for (size_t i = 0; i < AKA_COUNT_OF(words); i++) {
        AKA_STORE(&kept->words[i], words[i]);
    }
}

/* A busy server may be mildly short all day, for another reason than the one
 * that now makes newcomers wait long. So of what came before, only a sample
 * from within that wait is kept. */
static struct aka_shortage turn_severe(const struct aka_shortage *mild,
                                       aka_us delay_us, aka_us now_us)
{
    struct aka_shortage severe = {.began_us = now_us,
                                  .configuration = mild->configuration};

    if (aka_since(mild->ended_us, now_us) <= delay_us) {
        severe.waiting = mild->waiting;
        severe.seen_us[mild->latest % AKA_BOTTLENECKS] =
            aka_min(delay_us, SAMPLE_WEIGHT_MAX_US);
    }
    return severe;
}

/* Extends the shortage by a sample that has seen one, or starts the next. */
static void extend(struct aka_shortage *shortage,
                   const struct aka_sample *sample, aka_us now_us)
{
    const struct aka_workers *workers = &sample->workers;
    bool is_severe = workers->is_stalled || workers->delay_us >= AKA_SEVERE_US;
    aka_us pause_us = aka_since(shortage->ended_us, now_us);

    if (pause_us - workers->delay_us > PAUSE_US || shortage->began_us == 0
        || shortage->configuration != sample->configuration) {
        *shortage = (struct aka_shortage){
            .began_us = now_us, .configuration = sample->configuration};
        pause_us = workers->is_stalled ? SAMPLE_WEIGHT_MAX_US : AKA_TICK_US;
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
    shortage->latest = sample->bottleneck;
    shortage->seen_us[sample->bottleneck] +=
        aka_clamp(pause_us, 1, SAMPLE_WEIGHT_MAX_US);
}

static struct aka_shortage last_shortage(const struct aka_history *history,
                                         const struct aka_sample *sample,
                                         const struct aka_look *look,
                                         aka_us now_us)
{
    struct aka_shortage shortage = load_shortage(&history->last, now_us);

    if (sample->workers.is_queueing) {
        extend(&shortage, sample, now_us);
    }
    if (aka_since(shortage.ended_us, now_us) < RECENT_US) {
        aka_cpu_use_add(&shortage.cpu, &look->cpu);
    }
    return shortage;
}

bool aka_history_is_short(const struct aka_state *state, aka_us now_us)
{
    const size_t ended =
        offsetof(struct aka_shortage, ended_us) / sizeof(int64_t);

    return aka_since(AKA_LOAD(&state->header->history.last.words[ended]),
                     now_us)
           < RECENT_US;
}

static void raise_peaks(uint32_t *peaks, const struct aka_sample *sample)
{
    const struct aka_workers *workers = &sample->workers;
    const int64_t values[AKA_PEAKS] = {
        [AKA_PEAK_SERVING] = workers->in_state[AKA_WORKER_SERVING],
        [AKA_PEAK_OCCUPIED] = workers->occupied,
        [AKA_PEAK_DELAY_MS] = workers->delay_us / AKA_MS,
        [AKA_PEAK_MEMORY_MB] = (int64_t)(sample->memory.used_bytes / AKA_MB),
        [AKA_PEAK_CHILD_KB] = (int64_t)(sample->memory.child_bytes / 1024),
    };

    for (unsigned i = 0; i < AKA_PEAKS; i++) {
        peaks[i] = (uint32_t)aka_clamp(values[i], peaks[i], UINT32_MAX);
    }
}

/* Steps count from 1, so that a point of zeroes has none. */
static int64_t day_step(aka_us now_us)
{
    return now_us / AKA_DAY_STEP_US + 1;
}

static struct aka_period load_period(const struct aka_history *history,
                                     int64_t step)
{
    const struct aka_day_point *point =
        &history->day[(uint32_t)step % AKA_DAY_POINTS];
    struct aka_period period = {.known = step > 0
                                         && atomic_load(&point->step) == step};

    for (unsigned i = 0; period.known && i < AKA_PEAKS; i++) {
        period.peaks[i] = AKA_LOAD(&point->peaks[i]);
    }
    return period;
}

static void record_day(struct aka_history *history,
                       const struct aka_sample *sample, aka_us now_us)
{
    int64_t step = day_step(now_us);
    struct aka_day_point *point = &history->day[step % AKA_DAY_POINTS];
    struct aka_period period = load_period(history, step);

    raise_peaks(period.peaks, sample);
    for (unsigned i = 0; i < AKA_PEAKS; i++) {
        AKA_STORE(&point->peaks[i], period.peaks[i]);
    }
    atomic_store(&point->step, (uint32_t)step);
}

static void record_point(const struct aka_state *state,
                         const struct aka_workers *workers, aka_us now_us)
{
    uint32_t step = (uint32_t)(now_us / AKA_HISTORY_STEP_US);
    uint32_t index = step % AKA_HISTORY_POINTS;
    struct aka_history_point *point = &state->header->history.points[index];

    if (AKA_LOAD(&point->step) == step) {
        return;
    }
    for (uint32_t i = 0; i < state->shape.vhosts; i++) {
        if (AKA_LOAD(&state->vhosts[i].in_use) && aka_vhost_is_used(state, i)) {
            AKA_STORE(&state->learned[i].history_timeout_ms[index],
                      (uint32_t)(aka_vhost_reported_us(state, i) / AKA_MS));
        }
    }
    AKA_STORE(&point->occupied, workers->occupied);
    AKA_STORE(&point->serving, workers->in_state[AKA_WORKER_SERVING]);
    AKA_STORE(&point->idle, aka_workers_idle(workers));
    AKA_STORE(&point->silent, workers->in_state[AKA_WORKER_SILENT]);
    atomic_store(&point->step, step);
}

static void record_queue(const struct aka_state *state, uint32_t backlog,
                         aka_us now_us)
{
    struct aka_history *history = &state->header->history;
    uint32_t admitted = aka_history_admitted(state);

    if (AKA_LOAD(&history->standing_us) == 0
        || AKA_LOAD(&history->standing_at) != admitted) {
        AKA_STORE(&history->standing_us, backlog > 0 ? now_us : 0);
        AKA_STORE(&history->standing_at, admitted);
    }
}

void aka_history_record(const struct aka_state *state,
                        const struct aka_look *look, aka_us now_us)
{
    struct aka_history *history = &state->header->history;
    struct aka_shortage shortage;
    struct aka_sample sample;

    if (!aka_elect(&history->sampled_us, SAMPLE_PERIOD_US, now_us)
        && look->waited_us == 0 && look->cpu.machine_us == 0) {
        return;
    }
    sample = aka_sample_take(state, look, now_us);
    shortage = last_shortage(history, &sample, look, now_us);
    store_shortage(&history->last, &shortage);
    if (aka_shortage_is_severe(&shortage)) {
        store_shortage(&history->last_severe, &shortage);
    }
    record_queue(state, look->backlog, now_us);
    record_day(history, &sample, now_us);
    record_point(state, &sample.workers, now_us);
}

static bool is_telling(const struct aka_shortage *shortage,
                       const struct aka_sample *sample, aka_us now_us)
{
    return aka_since(shortage->ended_us, now_us) < AKA_DURATION_MAX
           && shortage->configuration == sample->configuration;
}

/* A passing queue must not hide a severe shortage before it. */
static struct aka_shortage telling_shortage(const struct aka_history *history,
                                            const struct aka_shortage *last,
                                            const struct aka_sample *sample,
                                            aka_us now_us)
{
    struct aka_shortage severe = load_shortage(&history->last_severe, now_us);

    if (!aka_shortage_is_severe(last) && is_telling(&severe, sample, now_us)) {
        return severe;
    }
    return is_telling(last, sample, now_us) ? *last : (struct aka_shortage){0};
}

void aka_history_read(const struct aka_state *state,
                      const struct aka_look *look,
                      struct aka_snapshot *snapshot, aka_us now_us)
{
    const struct aka_history *history = &state->header->history;
    struct aka_sample sample = aka_sample_take(state, look, now_us);
    struct aka_period *latest = &snapshot->day[AKA_DAY_POINTS - 1];

    snapshot->workers = sample.workers;
    snapshot->memory = sample.memory;
    snapshot->last_shortage = last_shortage(history, &sample, look, now_us);
    snapshot->telling_shortage =
        telling_shortage(history, &snapshot->last_shortage, &sample, now_us);
    for (unsigned i = 0; i < AKA_DAY_POINTS; i++) {
        snapshot->day[i] =
            load_period(history, day_step(now_us) - (AKA_DAY_POINTS - 1 - i));
    }
    latest->known = true;
    raise_peaks(latest->peaks, &sample);
}
