/* SPDX-License-Identifier: Apache-2.0 */
#include "state/memory.h"

#include "state/layout.h"

/* Long enough for a scrape to see. */
#define EXCESS_FOR_US (60 * AKA_SECOND)

void aka_memory_describe(const struct aka_state *state,
                         enum aka_memory_status status)
{
    struct aka_memory_state *shared = &state->header->memory;

    AKA_STORE(&shared->status, status);
    AKA_STORE(&shared->excess_us, 0);
    AKA_STORE(&shared->short_us, 0);
}

static uint64_t excess_bytes(const struct aka_memory_state *shared,
                             aka_us now_us)
{
    return aka_since(AKA_LOAD(&shared->excess_us), now_us) < EXCESS_FOR_US
               ? (uint64_t)AKA_LOAD(&shared->excess_kb) * 1024
               : 0;
}

void aka_memory_publish(const struct aka_state *state,
                        const struct aka_memory_report *report, aka_us now_us)
{
    struct aka_memory_state *shared = &state->header->memory;

    AKA_STORE(&shared->status, report->status);
    AKA_STORE(&shared->budget_kb, (uint32_t)(report->budget_bytes / 1024));
    AKA_STORE(&shared->used_kb, (uint32_t)(report->used_bytes / 1024));
    if (report->child_bytes > 0) {
        AKA_STORE(&shared->child_kb, (uint32_t)(report->child_bytes / 1024));
    }
    if (report->is_short) {
        AKA_STORE(&shared->short_us, now_us);
    }
    if (report->used_bytes
        > report->budget_bytes + excess_bytes(shared, now_us)) {
        AKA_STORE(
            &shared->excess_kb,
            (uint32_t)((report->used_bytes - report->budget_bytes) / 1024));
        AKA_STORE(&shared->excess_us, now_us);
    }
}

struct aka_memory_report aka_memory_report(const struct aka_state *state,
                                           aka_us now_us)
{
    const struct aka_memory_state *shared = &state->header->memory;
    struct aka_memory_report report = {.status = AKA_LOAD(&shared->status)
                                                 % AKA_MEMORY_STATUSES};

    if (report.status == AKA_MEMORY_ON) {
        report.budget_bytes = (uint64_t)AKA_LOAD(&shared->budget_kb) * 1024;
        report.used_bytes = (uint64_t)AKA_LOAD(&shared->used_kb) * 1024;
        report.excess_bytes = excess_bytes(shared, now_us);
        report.child_bytes = (uint64_t)AKA_LOAD(&shared->child_kb) * 1024;
        report.children_fit =
            report.child_bytes
                ? (uint32_t)(report.budget_bytes / report.child_bytes)
                : 0;
        report.is_short =
            aka_since(AKA_LOAD(&shared->short_us), now_us) < AKA_SECOND;
    }
    return report;
}
