/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/memory.h"

#include "learn/ewma.h"

/* Samples lose half their weight in about this time. */
#define HORIZON_US (3 * AKA_SECOND / 2)
#define WEIGHT_MAX_US (120 * AKA_SECOND)

/* One long download must not stand for all the traffic. */
#define SAMPLE_WEIGHT_MAX_US AKA_SECOND

/* Admissions leave room for the children's total to be this many standard
 * deviations above its mean. */
#define DEVIATIONS 3.0

/* The gap between the two limits keeps noise from turning children over. */
#define ADMIT_PERCENT 92

/* Where large requests come now and then, a lull looks like a lasting change.
 * So for a while after a cut, the pool grows by only a fifth a second. */
#define AFTER_CUT_US (30 * AKA_SECOND)
#define GROWTH_PERIOD_US (5 * AKA_SECOND)

#define CHILDREN_MAX (1U << 20)
#define COST_MIN_KB 256

/* Less growth than this is not worth a fork. */
#define FAT_GROWTH_KB (8 * AKA_MB_IN_KB)

/* Children that a stall brought in stay this long, or the next request that
 * needs them would stall too. */
#define RAISED_FOR_US (10 * AKA_SECOND)
#define FINISHED_GRAIN_US (20 * AKA_MS)

static int64_t mean_bytes(const struct aka_child_cost *cost)
{
    return aka_clamp(AKA_LOAD(&cost->mean_bytes), 0, AKA_MEMORY_MAX_KB * 1024);
}

static int64_t variance(const struct aka_child_cost *cost)
{
    return aka_clamp(AKA_LOAD(&cost->variance), 0,
                     AKA_MEMORY_MAX_KB * AKA_MEMORY_MAX_KB);
}

int64_t aka_child_cost_kb(const struct aka_child_cost *cost)
{
    return mean_bytes(cost) / 1024;
}

void aka_child_cost_learn(struct aka_child_cost *cost, int64_t peak_kb,
                          aka_us busy_us, bool is_short, aka_us now_us)
{
    int64_t sample_kb = aka_clamp(peak_kb, 0, AKA_MEMORY_MAX_KB);
    int64_t error_kb = sample_kb - aka_child_cost_kb(cost);
    aka_us sample_us = aka_clamp(busy_us, 1, SAMPLE_WEIGHT_MAX_US);
    aka_us weight_us = aka_clamp(AKA_LOAD(&cost->weight_us), 0, WEIGHT_MAX_US);
    uint32_t samples = AKA_LOAD(&cost->samples);
    double alpha;

    if (is_short || error_kb > 0) {
        weight_us =
            weight_us * HORIZON_US
            / (HORIZON_US + aka_since(AKA_LOAD(&cost->learned_us), now_us));
    }
    alpha = (double)weight_us / (double)(weight_us + sample_us);
    AKA_STORE(&cost->mean_bytes,
              aka_ewma(mean_bytes(cost), sample_kb * 1024, alpha));
    AKA_STORE(&cost->variance,
              aka_ewma(variance(cost),
                       (int64_t)(alpha * (double)(error_kb * error_kb)),
                       alpha));
    AKA_STORE(&cost->weight_us, weight_us + sample_us);
    AKA_STORE(&cost->learned_us, now_us);
    AKA_STORE(&cost->samples,
              (uint32_t)aka_min((int64_t)samples + 1, AKA_PRIOR_SAMPLES));
}

void aka_child_cost_check(struct aka_child_cost *cost, int64_t total_kb)
{
    int64_t most_kb = aka_clamp(total_kb, 0, AKA_MEMORY_MAX_KB - 1);

    if (aka_child_cost_kb(cost) > most_kb
        || variance(cost) > most_kb * most_kb) {
        AKA_STORE(&cost->mean_bytes, 0);
        AKA_STORE(&cost->variance, 0);
        AKA_STORE(&cost->weight_us, 0);
        AKA_STORE(&cost->samples, 0);
    }
}

int64_t aka_child_cost_assumed_kb(const struct aka_child_cost *cost)
{
    return aka_max(aka_child_cost_kb(cost),
                   AKA_LOAD(&cost->samples) < AKA_PRIOR_SAMPLES
                       ? AKA_PRIOR_COST_KB
                       : COST_MIN_KB);
}

/* An eighth suits a small machine. A large one often runs well with far less
 * than that available, and must not be throttled for it. Nor must small
 * children where a neighbour has taken the reserve, so they may have half of
 * the rest. */
int64_t aka_memory_auto_kb(int64_t total_kb, int64_t available_kb,
                           int64_t children_kb)
{
    int64_t reserve_kb =
        aka_min(total_kb / 8, 128 * AKA_MB_IN_KB + total_kb / 64);
    int64_t most_kb = aka_clamp(children_kb + available_kb, 0, total_kb);

    return aka_max(most_kb - reserve_kb, most_kb / 2);
}

void aka_memory_use_add(struct aka_memory_use *use,
                        const struct aka_child_cost *cost,
                        enum aka_memory_role role, int64_t size_kb)
{
    use->kb[role] += size_kb;
    if (role == AKA_MEMORY_WORKING) {
        use->working++;
        use->excess_kb += aka_max(size_kb - aka_child_cost_assumed_kb(cost), 0);
    }
}

int64_t aka_memory_use_kb(const struct aka_memory_use *use)
{
    return use->kb[AKA_MEMORY_WORKING] + use->kb[AKA_MEMORY_HELD_BACK]
           + use->kb[AKA_MEMORY_LEAVING];
}

/* Beyond the cost of each, there must be room for the excess that is there now
 * and for the one to expect, whichever is more. */
static uint32_t most_to_admit(const struct aka_child_cost *cost,
                              const struct aka_memory_use *use,
                              int64_t budget_kb)
{
    int64_t room_kb = budget_kb * ADMIT_PERCENT / 100
                      - use->kb[AKA_MEMORY_HELD_BACK]
                      - use->kb[AKA_MEMORY_LEAVING];
    double spread = DEVIATIONS * DEVIATIONS * (double)variance(cost);
    uint32_t children = 0;

    for (uint32_t step = CHILDREN_MAX / 2; step > 0; step /= 2) {
        int64_t left_kb =
            room_kb - (children + step) * aka_child_cost_assumed_kb(cost);

        if (left_kb >= use->excess_kb
            && (double)left_kb * (double)left_kb
                   >= spread * (children + step)) {
            children += step;
        }
    }
    return children;
}

/* A child is turned out only for what is certain. Those that are leaving do not
 * count, or each retirement would bring on the next. */
static uint32_t most_to_keep(const struct aka_child_cost *cost,
                             const struct aka_memory_use *use,
                             int64_t budget_kb)
{
    int64_t each_kb =
        aka_max(aka_child_cost_assumed_kb(cost),
                use->kb[AKA_MEMORY_WORKING] / aka_max(use->working, 1));

    return (uint32_t)aka_clamp(
        (budget_kb - use->kb[AKA_MEMORY_HELD_BACK]) / each_kb, 0, CHILDREN_MAX);
}

static uint32_t most_after_cut(uint32_t before, aka_us unchanged_us)
{
    return (uint32_t)aka_min(
        before + aka_max(before, 5) * unchanged_us / GROWTH_PERIOD_US,
        CHILDREN_MAX);
}

void aka_fit_update(struct aka_fit *fit, const struct aka_child_cost *cost,
                    const struct aka_memory_use *use, int64_t budget_kb,
                    aka_us now_us)
{
    uint32_t low = most_to_admit(cost, use, budget_kb);
    uint32_t high = most_to_keep(cost, use, budget_kb);
    uint32_t last_low = atomic_exchange(&fit->low, low);
    uint32_t last_high = atomic_exchange(&fit->high, high);

    uint32_t before = AKA_LOAD(&fit->children);
    uint32_t after;

    if (aka_since(AKA_LOAD(&fit->updated_us), now_us) < AKA_SECOND) {
        low = (uint32_t)aka_min(low, last_low);
        high = (uint32_t)aka_max(high, last_high);
    }
    if (aka_since(AKA_LOAD(&fit->cut_us), now_us) < AFTER_CUT_US) {
        low = (uint32_t)aka_min(
            low, most_after_cut(before,
                                aka_since(AKA_LOAD(&fit->changed_us), now_us)));
    }
    after = (uint32_t)aka_clamp(before, low, high);
    if (after < before && after < use->working) {
        AKA_STORE(&fit->cut_us, now_us);
    }
    if (after != before) {
        AKA_STORE(&fit->changed_us, now_us);
    }
    AKA_STORE(&fit->children, after);
    AKA_STORE(&fit->updated_us, now_us);
}

bool aka_memory_is_fat(const struct aka_child_cost *cost,
                       const struct aka_memory_use *use, int64_t budget_kb,
                       int64_t size_kb, int64_t fresh_kb)
{
    int64_t room_kb = budget_kb - use->kb[AKA_MEMORY_HELD_BACK];

    if (size_kb < fresh_kb + FAT_GROWTH_KB) {
        return false;
    }
    /* Where all have grown alike, the cost has grown with them. */
    return use->kb[AKA_MEMORY_WORKING] > room_kb
               ? size_kb * use->working > room_kb
               : size_kb > 2 * aka_child_cost_kb(cost) + FAT_GROWTH_KB;
}

void aka_stall_note_finished(struct aka_stall *stall, aka_us now_us)
{
    /* A write at every request would have the cores fight for this line. */
    if (aka_since(AKA_LOAD(&stall->finished_us), now_us) >= FINISHED_GRAIN_US) {
        AKA_STORE(&stall->finished_us, now_us);
    }
}

bool aka_stall_check(struct aka_stall *stall, uint32_t working,
                     aka_us waited_us, enum aka_stall_risk risk, aka_us now_us)
{
    static const struct {
        aka_us first_us;
        aka_us next_us;
    } delays[] = {
        [AKA_STALL_FITS] = {AKA_SECOND, AKA_SECOND / 5},
        [AKA_STALL_OVERDRAWS] = {2 * AKA_SECOND, AKA_SECOND},
        [AKA_STALL_HARMS] = {15 * AKA_SECOND, 8 * AKA_SECOND},
    };
    aka_us patience_us = delays[risk].first_us;

    if (waited_us < patience_us
        || aka_since(AKA_LOAD(&stall->finished_us), now_us) < patience_us
        || !aka_elect(&stall->raised_us, delays[risk].next_us, now_us)) {
        return false;
    }
    AKA_STORE(&stall->least, working + 1);
    return true;
}

uint32_t aka_stall_least(const struct aka_stall *stall, aka_us now_us)
{
    if (aka_since(AKA_LOAD(&stall->raised_us), now_us) >= RAISED_FOR_US) {
        return AKA_LEAST_CHILDREN;
    }
    return (uint32_t)aka_clamp(AKA_LOAD(&stall->least), AKA_LEAST_CHILDREN,
                               CHILDREN_MAX);
}
