/* The workers that serve one set of listeners. Each has a slot for as long as
 * it has a connection. Counts come from bitmaps, which a process that is
 * killed cannot leave wrong for good: its slots name it and are swept. */
#ifndef AKA_POOL_H
#define AKA_POOL_H

#include "aka/pressure.h"

#define AKA_NO_SLOT UINT32_MAX

enum aka_set {
    AKA_SET_TAKEN,
    AKA_SET_RIPE,   /* idle past its timeout; whoever removes it reclaims it */
    AKA_SET_HELD,   /* kept alive for a protected client */
    AKA_SET_QUEUED, /* accepted by a server that has no worker for it yet */
    AKA_SET_AMPLE,  /* no worker, but an event MPM child with room to spare */
    AKA_SETS
};

struct aka_slot {
    _Atomic int32_t owner; /* a pid; 0: free */
    _Atomic uint32_t learner;
    _Atomic aka_us idle_since_us; /* 0: not idle */
};

struct aka_pool_head {
    _Atomic uint64_t key;     /* names the listeners */
    _Atomic uint32_t reach;   /* no slot from here on was ever taken */
    _Atomic uint32_t watcher; /* 1 + the slot that watches the queue, or 0 */
    _Atomic uint32_t sweep_cursor;
    _Atomic uint32_t ripe_cursor;
    struct aka_pressure pressure;
};

/* A process's own view. Nothing read through it can lead outside of it, and
 * every function here ignores AKA_NO_SLOT. */
struct aka_pool {
    struct aka_pool_head *head;
    _Atomic uint64_t *sets;
    struct aka_slot *slots;
    uint32_t size;
};

size_t aka_pool_bytes(uint32_t size);
struct aka_pool aka_pool_at(void *memory, uint32_t size);

/* Returns AKA_NO_SLOT when there is none left. */
uint32_t aka_pool_take(const struct aka_pool *pool, int32_t pid);
void aka_pool_release(const struct aka_pool *pool, uint32_t slot);

void aka_pool_add(const struct aka_pool *pool, enum aka_set set, uint32_t slot);
bool aka_pool_has(const struct aka_pool *pool, enum aka_set set, uint32_t slot);

/* True for the one caller that took it out. */
bool aka_pool_remove(const struct aka_pool *pool, enum aka_set set,
                     uint32_t slot);

uint32_t aka_pool_count(const struct aka_pool *pool, enum aka_set set);

/* Reads every slot in use, so it is for reports. */
uint32_t aka_pool_count_idle(const struct aka_pool *pool);

void aka_pool_set_idle(const struct aka_pool *pool, uint32_t slot,
                       uint32_t learner, aka_us idle_since_us);

struct aka_load aka_pool_load(const struct aka_pool *pool, uint32_t capacity,
                              uint32_t backlog);

/* Lists up to `most` ripe slots, going on from where the last call ended. */
uint32_t aka_pool_sample_ripe(const struct aka_pool *pool, uint32_t *slots,
                              uint32_t most);

/* True if `slot` is the watcher, or there was none and now it is. */
bool aka_pool_watch(const struct aka_pool *pool, uint32_t slot);
void aka_pool_unwatch(const struct aka_pool *pool, uint32_t slot);
uint32_t aka_pool_watcher(const struct aka_pool *pool);

typedef bool aka_alive_fn(int32_t pid);

/* Frees what dead processes left: the watcher's post, and any of the next
 * `count` slots. `pid` is the caller's. */
void aka_pool_sweep(const struct aka_pool *pool, uint32_t count, int32_t pid,
                    aka_alive_fn *alive);

#endif
