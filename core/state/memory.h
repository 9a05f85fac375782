/* SPDX-License-Identifier: Apache-2.0 */
/* The memory budget's part of the shared state. Only reports read it. */
#ifndef AKA_STATE_MEMORY_H
#define AKA_STATE_MEMORY_H

#include "aka/memory.h"

struct aka_memory_state {
    _Atomic uint32_t status;
    _Atomic uint32_t budget_kb;
    _Atomic uint32_t used_kb;
    _Atomic uint32_t child_kb;
    _Atomic uint32_t excess_kb;
    _Atomic aka_us excess_us;
    _Atomic aka_us short_us;
};

#endif
