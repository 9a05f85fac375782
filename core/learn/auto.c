/* SPDX-License-Identifier: Apache-2.0 */
#include "learn/auto.h"

#include "learn/ewma.h"

/* The weight of one ordinary wait. */
#define SAMPLE UINT64_C(256)

/* A wait shorter than this counts in proportion to its length, so however
 * fast a client asks, it adds at most 50 samples a second. */
#define FULL_WEIGHT_US (20 * AKA_MS)

/* A connection's full weight runs out after about a page's worth of waits, or
 * after a few in the tail, where they move the timeout most. From then on it
 * counts for little, so those that poll cannot outvote those that come and go.
 */
#define FULL_SAMPLES 24U
#define TAIL_WAIT_SAMPLES 8U
#define LATE_WAIT_DIVISOR 16U

/* An update needs both the waits and the time. Each forgets up to FORGET, so
 * the memory is 2048 samples or 6.4 s, whichever is longer, up to MEMORY_US. */
#define UPDATE_WEIGHT (32 * SAMPLE)
#define UPDATE_PERIOD_US (100 * AKA_MS)
#define FORGET (1.0 / 64)
#define MEMORY_US (600 * AKA_SECOND)

/* Too short a timeout cuts pages and too long a one only costs some worker
 * time, so it rises faster than it falls. */
#define ALPHA_RISING 0.7
#define ALPHA_FALLING 0.9

/* An age that fewer waits than this have reached counts as unseen. */
#define SEEN_WEIGHT (2 * SAMPLE)

/* The burst is over where waiting on yields less than this share of what the
 * wait has yielded so far, judged over FOOT_BINS (a factor of 1.3). The bar
 * doubles by PATIENCE_US, so that traffic with no valley gets a timeout too. */
#define FOOT_SHARE 0.2
#define FOOT_BINS 3U
#define PATIENCE_US (4 * AKA_SECOND)

/* Reuses per second of waiting that are too few to hold a worker for. It
 * applies from the cautious timeout on, also where there is no burst at all. */
#define NEGLIGIBLE_YIELD 0.1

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
    for (bin = 0; bin < AKA_BINS && at_risk >= SEEN_WEIGHT; bin++) {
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

/* The best yield of waiting on from `from` to any age from `first` to `last`
 * that has been seen. */
static double best_yield(const struct curve *curve, unsigned from,
                         unsigned first, unsigned last)
{
    double best = 0;

    for (unsigned to = first; to <= last && to <= curve->seen; to++) {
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
    unsigned from = edge - FOOT_BINS;
    unsigned horizon = aka_bin_of(aka_max(2 * age_us, AKA_CAUTIOUS_US));
    double bar =
        FOOT_SHARE * yield(curve, 0, from) * (1 + (double)age_us / PATIENCE_US);

    if (age_us >= AKA_CAUTIOUS_US && bar < NEGLIGIBLE_YIELD) {
        bar = NEGLIGIBLE_YIELD;
    }
    return best_yield(curve, from, edge, horizon) < bar;
}

static aka_us find_foot_us(const struct curve *curve, aka_us floor_us)
{
    unsigned first = (unsigned)aka_max(aka_bin_of(floor_us), FOOT_BINS + 1);

    for (unsigned edge = first; edge <= curve->seen; edge++) {
        if (is_foot(curve, edge)) {
            return aka_bin_edge_us(edge);
        }
    }
    /* The burst goes on for as far as we have looked, so look further. */
    return aka_bin_edge_us(curve->seen) * 5 / 4;
}

static void update(struct aka_auto *waits, aka_us floor_us, aka_us ceiling_us,
                   double forget)
{
    aka_us timeout_us = aka_auto_timeout_us(waits, floor_us, ceiling_us);
    struct curve curve;
    aka_us foot_us;

    trace_curve(waits, &curve);
    foot_us = aka_clamp(find_foot_us(&curve, floor_us), floor_us, ceiling_us);
    AKA_STORE(&waits->timeout_us,
              aka_ewma(timeout_us, foot_us,
                       foot_us > timeout_us ? ALPHA_RISING : ALPHA_FALLING));

    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        double best = best_yield(&curve, bin, bin + FOOT_BINS, AKA_BINS);

        AKA_STORE(&waits->yields[bin],
                  best < 1e6 ? (uint32_t)(best * 1000) : UINT32_MAX);
    }
    for (unsigned outcome = 0; outcome < AKA_OUTCOMES; outcome++) {
        aka_histogram_decay(&waits->ended[outcome], forget);
    }
}

/* In proportion to what has come in, so that light waits do not push heavy
 * ones out, but at least in proportion to the time. */
static double share_to_forget(uint64_t added, aka_us elapsed_us)
{
    double by_weight = added < UPDATE_WEIGHT
                           ? FORGET * (double)added / (double)UPDATE_WEIGHT
                           : FORGET;
    double by_time = (double)elapsed_us / (double)(elapsed_us + MEMORY_US);

    return by_weight > by_time ? by_weight : by_time;
}

void aka_auto_record(struct aka_auto *waits, enum aka_outcome outcome,
                     aka_us waited_us, uint32_t *samples, aka_us floor_us,
                     aka_us ceiling_us, aka_us now_us)
{
    aka_us tail_us = aka_auto_timeout_us(waits, floor_us, ceiling_us) * 3 / 4;
    uint64_t full = SAMPLE * (uint64_t)aka_clamp(waited_us, 0, FULL_WEIGHT_US)
                    / FULL_WEIGHT_US;
    uint64_t weight = *samples < FULL_SAMPLES ? full : full / LATE_WAIT_DIVISOR;
    bool is_first = AKA_LOAD(&waits->updated_us) == 0;
    aka_us elapsed_us;

    if (*samples < FULL_SAMPLES) {
        *samples += waited_us > tail_us ? TAIL_WAIT_SAMPLES : 1;
    }
    if (weight == 0) {
        return;
    }
    aka_histogram_add(&waits->ended[outcome], waited_us, weight);
    AKA_ADD(&waits->added, weight);
    if (AKA_ADD(&waits->fresh, full) + full < UPDATE_WEIGHT) {
        return;
    }
    elapsed_us = aka_elect(&waits->updated_us, UPDATE_PERIOD_US, now_us);
    if (elapsed_us != 0) {
        AKA_STORE(&waits->fresh, 0);
        update(waits, floor_us, ceiling_us,
               share_to_forget(atomic_exchange(&waits->added, 0),
                               is_first ? 0 : elapsed_us));
    }
}

aka_us aka_auto_timeout_us(const struct aka_auto *waits, aka_us floor_us,
                           aka_us ceiling_us)
{
    aka_us timeout_us = AKA_LOAD(&waits->timeout_us);

    return aka_clamp(timeout_us > 0 ? timeout_us : AKA_CAUTIOUS_US, floor_us,
                     ceiling_us);
}

uint32_t aka_auto_yield(const struct aka_auto *waits, aka_us idle_us)
{
    return AKA_LOAD(&waits->yields[aka_bin_of(idle_us)]);
}

uint64_t aka_auto_rank(const struct aka_auto *waits, aka_us idle_us)
{
    uint64_t idle_ms =
        (uint64_t)(aka_clamp(idle_us, 0, AKA_DURATION_MAX) / AKA_MS);

    /* Of two with the same yield, the older goes. */
    return (uint64_t)aka_auto_yield(waits, idle_us) << 32
           | (UINT32_MAX - idle_ms);
}
