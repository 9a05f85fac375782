/* SPDX-License-Identifier: Apache-2.0 */
/* Time units, and the atomic accesses that shared state is made of. */
#ifndef AKA_BASE_H
#define AKA_BASE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An atomic emulated with a lock would not work across processes. */
#if ATOMIC_LLONG_LOCK_FREE != 2
#error "adaptive keep-alive needs lock-free 64-bit atomics"
#endif

/* Microseconds: a duration, or a reading of the monotonic clock. */
typedef int64_t aka_us;

#define AKA_MS ((aka_us)1000)
#define AKA_SECOND (1000 * AKA_MS)
#define AKA_DURATION_MAX (86400 * AKA_SECOND)
#define AKA_NEVER INT64_MAX

#define AKA_PPM 1000000

#define AKA_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define AKA_CONTAINER_OF(pointer, type, member)                                \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* For a state machine's table of legal moves, in which the entry for a state
 * has the bit of each state that may follow. */
#define AKA_TO(state) (1U << (state))

/* For statistics and estimates, whose readers need no ordering. */
#define AKA_LOAD(p) atomic_load_explicit((p), memory_order_relaxed)
#define AKA_STORE(p, v) atomic_store_explicit((p), (v), memory_order_relaxed)
#define AKA_ADD(p, v) atomic_fetch_add_explicit((p), (v), memory_order_relaxed)

static inline int64_t aka_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t aka_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Where the bounds cross, `high` wins. */
static inline int64_t aka_clamp(int64_t value, int64_t low, int64_t high)
{
    return aka_min(aka_max(value, low), high);
}

/* A duration from shared memory, which may hold anything. */
static inline aka_us aka_load_duration(const _Atomic aka_us *duration_us)
{
    return aka_clamp(AKA_LOAD(duration_us), 0, AKA_DURATION_MAX);
}

/* Raises a shared high-water mark to at least `value`. */
static inline void aka_raise(_Atomic uint32_t *mark, uint32_t value)
{
    uint32_t seen = AKA_LOAD(mark);

    while (seen < value && !atomic_compare_exchange_weak(mark, &seen, value)) {
    }
}

/* The time since a stamp from shared memory. A stamp that was never set, or
 * cannot be true, reads as long ago, so that it blocks nothing. One that is
 * slightly ahead was written by a process that read the clock after us. */
static inline aka_us aka_since(aka_us stamp_us, aka_us now_us)
{
    if (stamp_us <= 0 || stamp_us > now_us + AKA_SECOND) {
        return AKA_DURATION_MAX;
    }
    return aka_clamp(now_us - stamp_us, 0, AKA_DURATION_MAX);
}

/* Elects one caller per period to do periodic work, without a lock. Returns
 * the time since the last election to the winner, and 0 to all others. */
static inline aka_us aka_elect(_Atomic aka_us *stamp_us, aka_us period_us,
                               aka_us now_us)
{
    aka_us last_us = AKA_LOAD(stamp_us);
    aka_us elapsed_us = aka_since(last_us, now_us);

    if (elapsed_us < period_us
        || !atomic_compare_exchange_strong(stamp_us, &last_us, now_us)) {
        return 0;
    }
    return elapsed_us;
}

#endif
