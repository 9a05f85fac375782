/* SPDX-License-Identifier: Apache-2.0 */
/* The shared state behind the top lists. */
#ifndef AKA_STATE_TOP_H
#define AKA_STATE_TOP_H

#include "aka/state/top.h"

#define AKA_RECENT_ROWS 256U

/* There is one for each worker's record, after the groups. */
struct aka_running {
    _Alignas(64) _Atomic int32_t pid; /* 0: vacant */
    _Atomic uint32_t is_on_client;
    _Atomic aka_us began_us; /* 0 until the names are written */
    _Atomic uint32_t memory_kb;
    _Atomic char names[AKA_TOP_KINDS][AKA_TEXT_SIZE];
};

/* Two workers may write one at once, and then a request is miscounted. */
struct aka_recent {
    _Alignas(64) _Atomic uint64_t key;
    _Atomic uint32_t epoch; /* of the first of each pair; then the one before */
    _Atomic uint32_t peak_kb;
    _Atomic uint32_t ended[2];
    _Atomic aka_us ended_us[2];
    _Atomic aka_us latest_us;
    _Atomic aka_us usual_us;
    _Atomic char name[AKA_TEXT_SIZE];
};

struct aka_top_state {
    _Atomic uint32_t running_used; /* none from here on was ever taken */
    struct aka_recent recent[AKA_TOP_KINDS][AKA_RECENT_ROWS];
};

uint64_t aka_top_key(const char *name);
void aka_top_merge(struct aka_top_row *sum, const struct aka_top_row *row);

#endif
