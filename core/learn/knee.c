/* SPDX-License-Identifier: Apache-2.0 */
#include "learn/knee.h"

#include "learn/ewma.h"

void aka_knee_reset(struct aka_knee *knee)
{
    for (unsigned bin = 0; bin < AKA_KNEE_BINS; bin++) {
        AKA_STORE(&knee->bins[bin], 0);
    }
    AKA_STORE(&knee->waits, 0);
    AKA_STORE(&knee->timeout_us, 0);
}

aka_us aka_knee_timeout_us(const struct aka_knee *knee,
                           const struct aka_knee_params *params,
                           aka_us floor_us, aka_us ceiling_us)
{
    aka_us timeout_us = AKA_LOAD(&knee->timeout_us);

    timeout_us = timeout_us > 0 ? timeout_us : params->start_us;
    return aka_clamp(timeout_us > 0 ? timeout_us : ceiling_us, floor_us,
                     ceiling_us);
}

/* Walks the bins that lie wholly below the timeout, since a bin that it cuts
 * would look like a foot. Empties every bin. */
static aka_us next_timeout_us(struct aka_knee *knee,
                              const struct aka_knee_params *params,
                              aka_us timeout_us)
{
    aka_us foot_us = 0;
    uint64_t sum = 0;
    /* While every bin is empty, the peak lies ahead: 0/0 counts as 1. */
    double ratio = 1;

    for (unsigned bin = 0; bin < AKA_KNEE_BINS; bin++) {
        uint32_t count =
            atomic_exchange_explicit(&knee->bins[bin], 0, memory_order_relaxed);
        aka_us top_us = (bin + 1) * params->bin_us;

        sum += count;
        if (foot_us == 0 && top_us <= timeout_us && sum > 0) {
            ratio = (double)count / (double)sum;
            foot_us = ratio < params->target ? top_us : 0;
        }
    }
    if (foot_us != 0) {
        return aka_ewma(timeout_us, foot_us, params->alpha);
    }
    /* The growth is (ratio - target) / target, with `target` as the gain, so
     * one window can at most double the timeout. */
    return timeout_us + (aka_us)((double)timeout_us * (ratio - params->target));
}

void aka_knee_record(struct aka_knee *knee,
                     const struct aka_knee_params *params, aka_us gap_us,
                     aka_us floor_us, aka_us ceiling_us)
{
    aka_us bin = aka_max(gap_us, 0) / params->bin_us;
    aka_us timeout_us;

    if (bin < AKA_KNEE_BINS) {
        AKA_ADD(&knee->bins[bin], 1);
    }
    if ((AKA_ADD(&knee->waits, 1) + 1) % params->window != 0) {
        return;
    }
    timeout_us = aka_knee_timeout_us(knee, params, floor_us, ceiling_us);
    timeout_us = next_timeout_us(knee, params, timeout_us);
    AKA_STORE(&knee->timeout_us, aka_clamp(timeout_us, floor_us, ceiling_us));
}
