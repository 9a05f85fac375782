/* SPDX-License-Identifier: Apache-2.0 */
/* The `knee` policy, after Sugiki and Kono: the timeout follows the foot of
 * the first peak in the histogram of gaps. */
#ifndef AKA_KNEE_H
#define AKA_KNEE_H

#include "aka/config/settings.h"

#define AKA_KNEE_BINS 1024U

/* Shared. All zeroes is the state before the first window. */
struct aka_knee {
    _Atomic uint64_t waits;
    _Atomic aka_us timeout_us;
    _Atomic uint32_t bins[AKA_KNEE_BINS];
};

/* Forgets everything, so that the timeout is `start` again. */
void aka_knee_reset(struct aka_knee *knee);

aka_us aka_knee_timeout_us(const struct aka_knee *knee,
                           const struct aka_knee_params *params,
                           aka_us floor_us, aka_us ceiling_us);

/* Counts one wait toward the window, and adjusts the timeout if that fills
 * it. `gap_us` is AKA_NEVER for a wait that expired. */
void aka_knee_record(struct aka_knee *knee,
                     const struct aka_knee_params *params, aka_us gap_us,
                     aka_us floor_us, aka_us ceiling_us);

#endif
