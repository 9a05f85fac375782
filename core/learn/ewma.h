/* SPDX-License-Identifier: Apache-2.0 */
/* The exponentially weighted moving average that smooths both policies. */
#ifndef AKA_EWMA_H
#define AKA_EWMA_H

#include "aka/base.h"

/* `alpha` (0 to 1) is the weight of the old average. The result is rounded
 * toward the sample, so a steady sample is reached exactly. */
static inline aka_us aka_ewma(aka_us average_us, aka_us sample_us, double alpha)
{
    return sample_us + (aka_us)(alpha * (double)(average_us - sample_us));
}

#endif
