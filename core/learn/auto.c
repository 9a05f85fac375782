/* SPDX-License-Identifier: Apache-2.0 */
#include "learn/auto.h"

#include "learn/ewma.h"

/* The weight of one ordinary wait. */
#define SAMPLE UINT64_C(256)

/* A life table of idle waits. Entry n is for a timeout at bin n's lower edge:
 * the share of waits that end in reuse, and their mean length in seconds. */
struct curve {
    double reused[AKA_BINS + 1];
    double waited[AKA_BINS + 1];
    unsigned seen; /* entries up to this one are valid */
};

static void trace_curve(const struct aka_auto *waits, struct curve *curve)
{
    double ended[AKA_OUTCOMES][AKA_BINS];
    double at_risk = 0;
    double waiting = 1;
    unsigned bin;

    for (unsigned outcome = 0; outcome < AKA_OUTCOMES; outcome++) {
        for (bin = 0; bin < AKA_BINS; bin++) {
            ended[outcome][bin] =
                (double)AKA_LOAD(&waits->ended[outcome].bins[bin]);
            at_risk += ended[outcome][bin];
        }
    }
    curve->reused[0] = 0;
    curve->waited[0] = 0;
    for (bin = 0; bin < AKA_BINS && at_risk >= SAMPLE; bin++) {
        /* A wait that was cut leaves the sample but not the population. */
        double reused = waiting * ended[AKA_REUSED][bin] / at_risk;
        double gone = reused + waiting * ended[AKA_ABANDONED][bin] / at_risk;
        double width = (double)(aka_bin_edge_us(bin + 1) - aka_bin_edge_us(bin))
                       / AKA_SECOND;

        curve->reused[bin + 1] = curve->reused[bin] + reused;
        curve->waited[bin + 1] =
            curve->waited[bin] + width * (waiting - gone / 2);
        waiting -= gone;
        at_risk -= ended[AKA_REUSED][bin] + ended[AKA_ABANDONED][bin]
                   + ended[AKA_CUT][bin];
    }
    curve->seen = bin;
}

/* Reuses per second of waiting, between two ages. */
static double yield(const struct curve *curve, unsigned from, unsigned to)
{
    double waited = curve->waited[to] - curve->waited[from];

    return waited > 0 ? (curve->reused[to] - curve->reused[from]) / waited : 0;
}

/* The best yield of waiting on from `from` to any age from AKA_FOOT_BINS later
 * up to `last` that has been seen. */
static double best_yield(const struct curve *curve, unsigned from,
                         unsigned last)
{
    double best = 0;

    for (unsigned to = from + AKA_FOOT_BINS; to <= last && to <= curve->seen;
         to++) {
        double candidate = yield(curve, from, to);

        best = candidate > best ? candidate : best;
    }
    return best;
}

/* It looks ahead, to twice the age and at least to the cautious timeout, so
 * that a lull after a few fast clients is not taken for the end. */
static bool is_foot(const struct curve *curve, unsigned edge)
{
    aka_us age_us = aka_bin_edge_us(edge);
    unsigned from = edge - AKA_FOOT_BINS;
    unsigned horizon = aka_bin_of(aka_max(2 * age_us, AKA_CAUTIOUS_US));
    double bar = AKA_FOOT_SHARE * yield(curve, 0, from)
                 * (1 + (double)age_us / AKA_PATIENCE_US);

    if (age_us >= AKA_CAUTIOUS_US && bar < AKA_NEGLIGIBLE_YIELD) {
        bar = AKA_NEGLIGIBLE_YIELD;
    }
    return best_yield(curve, from, horizon) < bar;
}

static aka_us find_foot_us(const struct curve *curve, aka_us floor_us)
{
    unsigned first = (unsigned)aka_max(aka_bin_of(floor_us), AKA_FOOT_BINS + 1);

    for (unsigned edge = first; edge <= curve->seen; edge++) {
        if (is_foot(curve, edge)) {
            return aka_bin_edge_us(edge);
        }
    }
    /* The burst goes on for as far as we have looked, so look further. */
    return aka_bin_edge_us(
        (unsigned)aka_min(curve->seen + AKA_FOOT_BINS, AKA_BINS));
}

/* The margin leaves room for pauses to grow before any is cut. */
static aka_us find_last_reuse_us(const struct curve *curve, aka_us floor_us)
{
    unsigned edge = aka_bin_of(floor_us) + 1;

    if (curve->reused[curve->seen] == 0) {
        return floor_us;
    }
    while (edge < curve->seen
           && curve->reused[edge]
                  < AKA_PAUSE_SHARE * curve->reused[curve->seen]) {
        edge++;
    }
    return AKA_PAUSE_MARGIN * aka_bin_edge_us(edge);
}

/* What tells the two timeouts apart. */
struct aim {
    aka_us (*find_us)(const struct curve *curve, aka_us floor_us);
    aka_us timeout_us; /* so far */
    aka_us floor_us;
    aka_us ceiling_us;
    aka_us period_us; /* between updates, at least */
    unsigned memory_waits;
};

static void update(struct aka_auto *waits, const struct aim *aim)
{
    struct curve curve;

    trace_curve(waits, &curve);
    AKA_STORE(&waits->timeout_us,
              aka_ewma(aim->timeout_us,
                       aka_clamp(aim->find_us(&curve, aim->floor_us),
                                 aim->floor_us, aim->ceiling_us),
                       AKA_TIMEOUT_ALPHA));
    for (unsigned outcome = 0; outcome < AKA_OUTCOMES; outcome++) {
        aka_histogram_decay(&waits->ended[outcome],
                            (double)AKA_UPDATE_WAITS / aim->memory_waits);
    }
}

static void record(struct aka_auto *waits, const struct aim *aim,
                   enum aka_outcome outcome, aka_us waited_us,
                   aka_us earlier_us, aka_us now_us)
{
    uint64_t weight =
        SAMPLE * (uint64_t)aka_clamp(waited_us, 0, AKA_BRIEF_US) / AKA_BRIEF_US;

    if (weight == 0 || earlier_us > AKA_PAGE_TIMEOUTS * aim->timeout_us) {
        return;
    }
    aka_histogram_add(&waits->ended[outcome], waited_us, weight);
    if (AKA_ADD(&waits->added, weight) + weight >= AKA_UPDATE_WAITS * SAMPLE
        && aka_elect(&waits->updated_us, aim->period_us, now_us)) {
        AKA_STORE(&waits->added, 0);
        update(waits, aim);
    }
}

void aka_auto_record(struct aka_auto *waits, enum aka_outcome outcome,
                     aka_us waited_us, aka_us earlier_us, aka_us floor_us,
                     aka_us ceiling_us, aka_us now_us)
{
    const struct aim aim = {
        .find_us = find_foot_us,
        .timeout_us = aka_auto_timeout_us(waits, floor_us, ceiling_us),
        .floor_us = floor_us,
        .ceiling_us = ceiling_us,
        .period_us = AKA_TICK_US,
        .memory_waits = AKA_MEMORY_WAITS};

    record(waits, &aim, outcome, waited_us, earlier_us, now_us);
}

void aka_pause_record(struct aka_auto *pauses, enum aka_outcome outcome,
                      aka_us waited_us, aka_us earlier_us, aka_us floor_us,
                      aka_us ceiling_us, aka_us now_us)
{
    aka_us timeout_us = aka_pause_timeout_us(pauses, floor_us, ceiling_us);
    /* At first only short pauses have had the time to end. */
    bool is_first = AKA_LOAD(&pauses->timeout_us) == 0;
    const struct aim aim = {
        .find_us = find_last_reuse_us,
        .timeout_us = timeout_us,
        .floor_us = floor_us,
        .ceiling_us = ceiling_us,
        .period_us = is_first ? ceiling_us : timeout_us / AKA_PAUSE_UPDATES,
        .memory_waits = AKA_PAUSE_MEMORY_WAITS};

    if (waited_us < floor_us) {
        return;
    }
    if (AKA_LOAD(&pauses->updated_us) == 0) {
        AKA_STORE(&pauses->updated_us, now_us);
    }
    record(pauses, &aim, outcome, waited_us, earlier_us, now_us);
}

aka_us aka_pause_timeout_us(const struct aka_auto *pauses, aka_us floor_us,
                            aka_us ceiling_us)
{
    aka_us timeout_us = AKA_LOAD(&pauses->timeout_us);

    return aka_clamp(timeout_us > 0 ? timeout_us : ceiling_us, floor_us,
                     ceiling_us);
}

/* Most pauses end before the timeout, which may therefore be longer. */
static aka_us afforded_us(const struct aka_auto *pauses, aka_us floor_us,
                          aka_us spare_us)
{
    double mean_s = (double)(floor_us + spare_us) / AKA_SECOND;
    struct curve curve;
    unsigned edge = 0;

    trace_curve(pauses, &curve);
    while (edge < curve.seen && curve.waited[edge + 1] <= mean_s) {
        edge++;
    }
    return aka_max(aka_bin_edge_us(edge), floor_us + spare_us);
}

aka_us aka_pause_promise_us(const struct aka_auto *pauses, aka_us timeout_us,
                            aka_us floor_us, aka_us spare_us)
{
    if (spare_us <= 0) {
        return floor_us;
    }
    if (spare_us < timeout_us - floor_us) {
        timeout_us =
            aka_min(timeout_us, afforded_us(pauses, floor_us, spare_us));
    }
    return aka_max(timeout_us / AKA_SECOND * AKA_SECOND, floor_us);
}

aka_us aka_auto_timeout_us(const struct aka_auto *waits, aka_us floor_us,
                           aka_us ceiling_us)
{
    aka_us timeout_us = AKA_LOAD(&waits->timeout_us);

    return aka_clamp(timeout_us > 0 ? timeout_us : AKA_CAUTIOUS_US, floor_us,
                     ceiling_us);
}
