/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/allowance.h"

#include <malloc.h>

#define MB (1024L * 1024)

/* The gateways together may take one part in this many of the memory budget,
 * and each of them between the two sizes. */
#define BUDGET_SHARE 4
#define ALLOWANCE_MIN (8 * MB)
#define ALLOWANCE_MAX (1024 * MB)

/* Each way, buffers may take one part in this many of that, up to the size. */
#define BUFFER_SHARE 4
#define BUFFERS_MAX (64 * MB)

/* Less than this is not worth a walk through the heap. */
#define TRIM_MIN (2 * MB)

struct aka_holdings aka_holdings;

static int64_t descriptors_max = 1;
static int64_t allowance_bytes = ALLOWANCE_MAX;
static int64_t peak_bytes; /* since the last trim */

void aka_allowance_set_descriptors(int64_t count)
{
    descriptors_max = aka_max(count, 1);
}

void aka_allowance_set_budget(int64_t budget_bytes, uint32_t gateways)
{
    allowance_bytes = aka_clamp(budget_bytes / BUDGET_SHARE / gateways,
                                ALLOWANCE_MIN, ALLOWANCE_MAX);
}

int64_t aka_allowance_buffer_bytes(void)
{
    return aka_min(allowance_bytes / BUFFER_SHARE, BUFFERS_MAX);
}

int64_t aka_allowance_spare_descriptors(void)
{
    return descriptors_max - aka_holdings.descriptors;
}

static int64_t used_bytes(void)
{
    int64_t bytes = aka_holdings.input_bytes + aka_holdings.output_bytes
                    + aka_holdings.state_bytes;

    peak_bytes = aka_max(peak_bytes, bytes);
    return bytes;
}

double aka_allowance_memory_fill(void)
{
    return (double)used_bytes() / (double)allowance_bytes;
}

double aka_allowance_fill_without(int64_t descriptors)
{
    double memory = aka_allowance_memory_fill();
    double open = (double)(aka_holdings.descriptors - descriptors)
                  / (double)descriptors_max;

    return memory > open ? memory : open;
}

double aka_allowance_fill(void)
{
    return aka_allowance_fill_without(0);
}

/* glibc keeps freed pages that lie between used ones. musl does not. */
void aka_allowance_trim(void)
{
    int64_t bytes = used_bytes();

    if (peak_bytes - bytes >= aka_max(TRIM_MIN, bytes / 4)) {
        peak_bytes = bytes;
#ifdef __GLIBC__
        malloc_trim(0);
#endif
    }
}
