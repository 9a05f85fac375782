/* SPDX-License-Identifier: Apache-2.0 */
/* The memory budget. Children count at their measured size, and a request that
 * has yet to grow, at what its route is expected to add. */
#include "queue/private.h"

int64_t aka_child_size_kb(const struct aka_usage *usage)
{
    int64_t private_kb = AKA_LOAD(&usage->private_kb);

    return private_kb ? aka_max(private_kb + AKA_LOAD(&usage->sharing_kb), 0)
                      : 0;
}

/* PHP keeps much of its heap for the next request. */
int64_t aka_child_reusable_kb(const struct aka_queue *queue, uint32_t slot)
{
    const struct aka_usage *usage = aka_usage_at(queue, slot);

    return aka_max(
        (int64_t)AKA_LOAD(&usage->private_kb) - AKA_LOAD(&usage->fresh_kb), 0);
}

/* One large request says little of the next path that merely looks like it. */
static int64_t growth_kb(const struct aka_queue *queue,
                         const struct aka_need *need)
{
    bool is_guess = need->is_guess && aka_running(queue, need->key) == 0;

    return is_guess ? aka_min(need->usual.growth_kb, DOUBT_KB)
                    : need->usual.growth_kb;
}

/* The slot of the idle child that is most worth retiring, or `slots`. What the
 * next request would reuse anyway is spared, if the budget holds. */
static uint32_t fattest_idle(const struct aka_queue *queue, bool is_over)
{
    int64_t most_kb = 2 * SMALL_KB;
    uint32_t fattest = queue->options.slots.count;

    for (uint32_t slot = 0; slot < queue->options.slots.count; slot++) {
        int64_t fat_kb = aka_child_reusable_kb(queue, slot);

        if (fat_kb > most_kb && !aka_slot_is_published(aka_slot_at(queue, slot))
            && (is_over || slot != queue->offered_slot)) {
            most_kb = fat_kb;
            fattest = slot;
        }
    }
    return fattest;
}

/* One that is too large runs all the same, once nothing can make room for it.
 */
static bool fits(const struct aka_queue *queue, const struct aka_need *need,
                 int64_t need_kb)
{
    const struct aka_survey *survey = &queue->survey;
    int64_t most_kb = queue->allowance.budget_kb;
    bool is_small = need->usual.growth_kb < SMALL_KB;

    if (is_small && aka_need_is_quick(need)) {
        return true;
    }
    if (is_small || aka_running(queue, need->key) == 0) {
        most_kb += most_kb / SLACK;
    }
    return survey->used_kb + survey->expected_kb + need_kb <= most_kb
           || (survey->running == 0
               && fattest_idle(queue, false) == queue->options.slots.count);
}

/* Any route can turn heavy. So no more requests are in doubt at once than would
 * fit if it had, or than it takes to keep going. */
static bool is_in_pace(const struct aka_queue *queue,
                       const struct aka_need *need, int64_t need_kb)
{
    const struct aka_survey *survey = &queue->survey;
    int64_t worst_kb = survey->used_kb + survey->expected_kb + survey->doubt_kb
                       + queue->brief * DOUBT_KB + aka_max(need_kb, DOUBT_KB);

    if (worst_kb <= queue->allowance.budget_kb) {
        return true;
    }
    if (aka_need_is_brief(need)) {
        return aka_running(queue, need->key) + queue->brief
               < queue->allowance.cpus;
    }
    return survey->young == 0
           || (aka_need_is_quick(need) && aka_running(queue, need->key) == 0);
}

enum aka_hold aka_memory_admit(const struct aka_queue *queue,
                               const struct aka_need *need, uint32_t slot)
{
    int64_t need_kb = growth_kb(queue, need);

    if (need_kb >= SMALL_KB) {
        need_kb = aka_max(need_kb - aka_child_reusable_kb(queue, slot), 0);
    }
    if (!fits(queue, need, need_kb)) {
        return AKA_HOLD_MEMORY;
    }
    return is_in_pace(queue, need, need_kb) ? AKA_HOLD_NONE : AKA_HOLD_PACE;
}

/* Whether over half of the budget would be taken if every gateway started such
 * a request now. */
bool aka_memory_is_contested(const struct aka_queue *queue,
                             const struct aka_need *need)
{
    int64_t need_kb = need->usual.growth_kb;

    return need_kb >= SMALL_KB
           && queue->survey.used_kb + queue->survey.expected_kb
                      + (queue->other_count + 1) * need_kb
                  > queue->allowance.budget_kb / 2;
}

static aka_us since_short_us(const struct aka_queue *queue, aka_us now_us)
{
    return aka_since(AKA_LOAD(&queue->shared->stalls[AKA_HOLD_MEMORY].held_us),
                     now_us);
}

void aka_memory_renew(struct aka_queue *queue, aka_us now_us)
{
    const struct aka_survey *survey = &queue->survey;
    struct aka_allowance allowance;
    bool is_over;

    if (queue->options.host->read_limits(
            aka_max(survey->used_kb - survey->swap_kb, 0), &allowance)) {
        queue->allowance = allowance;
    }
    is_over = survey->used_kb > queue->allowance.budget_kb;
    if (is_over || since_short_us(queue, now_us) < QUICK_US) {
        uint32_t slot = fattest_idle(queue, is_over);

        if (slot < queue->options.slots.count) {
            queue->options.host->retire(slot);
        }
    }
}

struct aka_memory_report aka_queue_memory(const struct aka_queue *queue,
                                          aka_us now_us)
{
    return (struct aka_memory_report){
        .budget_bytes = (uint64_t)queue->allowance.budget_kb * 1024,
        .used_bytes = (uint64_t)queue->survey.used_kb * 1024,
        .child_bytes = (uint64_t)queue->child_kb * 1024,
        .is_short = since_short_us(queue, now_us) < 2 * PATIENCE_US,
    };
}
