#include "aka/pool.h"

#define WORD_BITS 64U

static size_t words_for(uint32_t slots)
{
    return ((size_t)slots + WORD_BITS - 1) / WORD_BITS;
}

static size_t sets_bytes(uint32_t size)
{
    return AKA_SETS * words_for(size) * sizeof(uint64_t);
}

size_t aka_pool_bytes(uint32_t size)
{
    const size_t line = _Alignof(struct aka_pool_head);
    size_t bytes = sizeof(struct aka_pool_head) + sets_bytes(size)
                   + size * sizeof(struct aka_slot);

    return (bytes + line - 1) / line * line;
}

struct aka_pool aka_pool_at(void *memory, uint32_t size)
{
    char *sets = (char *)memory + sizeof(struct aka_pool_head);

    return (struct aka_pool){
        .head = memory,
        .sets = (_Atomic uint64_t *)sets,
        .slots = (struct aka_slot *)(sets + sets_bytes(size)),
        .size = size,
    };
}

static _Atomic uint64_t *word_of(const struct aka_pool *pool, enum aka_set set,
                                 uint32_t slot)
{
    return &pool->sets[set * words_for(pool->size) + slot / WORD_BITS];
}

static uint64_t bit_of(uint32_t slot)
{
    return UINT64_C(1) << (slot % WORD_BITS);
}

static uint32_t reach_of(const struct aka_pool *pool)
{
    return (uint32_t)aka_min(AKA_LOAD(&pool->head->reach), pool->size);
}

void aka_pool_add(const struct aka_pool *pool, enum aka_set set, uint32_t slot)
{
    if (slot < pool->size) {
        atomic_fetch_or(word_of(pool, set, slot), bit_of(slot));
    }
}

bool aka_pool_has(const struct aka_pool *pool, enum aka_set set, uint32_t slot)
{
    return slot < pool->size
           && (atomic_load(word_of(pool, set, slot)) & bit_of(slot));
}

bool aka_pool_remove(const struct aka_pool *pool, enum aka_set set,
                     uint32_t slot)
{
    return aka_pool_has(pool, set, slot)
           && (atomic_fetch_and(word_of(pool, set, slot), ~bit_of(slot))
               & bit_of(slot));
}

static bool own(const struct aka_pool *pool, uint32_t slot, int32_t owner,
                int32_t pid)
{
    return atomic_compare_exchange_strong(&pool->slots[slot].owner, &owner,
                                          pid);
}

static void extend_reach(const struct aka_pool *pool, uint32_t slot)
{
    uint32_t reach = AKA_LOAD(&pool->head->reach);

    while (reach <= slot
           && !atomic_compare_exchange_weak(&pool->head->reach, &reach,
                                            slot + 1)) {
    }
}

/* The owner is written first and cleared last, so that whatever a dead
 * process left can be traced to it. */
uint32_t aka_pool_take(const struct aka_pool *pool, int32_t pid)
{
    for (uint32_t base = 0; base < pool->size; base += WORD_BITS) {
        uint64_t untaken = ~AKA_LOAD(word_of(pool, AKA_SET_TAKEN, base));

        for (; untaken != 0; untaken &= untaken - 1) {
            uint32_t slot = base + (uint32_t)__builtin_ctzll(untaken);

            if (slot >= pool->size) {
                break;
            }
            extend_reach(pool, slot);
            if (own(pool, slot, 0, pid)) {
                aka_pool_add(pool, AKA_SET_TAKEN, slot);
                return slot;
            }
        }
    }
    return AKA_NO_SLOT;
}

void aka_pool_release(const struct aka_pool *pool, uint32_t slot)
{
    if (slot >= pool->size) {
        return;
    }
    aka_pool_unwatch(pool, slot);
    AKA_STORE(&pool->slots[slot].idle_since_us, 0);
    for (unsigned set = 0; set < AKA_SETS; set++) {
        aka_pool_remove(pool, (enum aka_set)set, slot);
    }
    atomic_store(&pool->slots[slot].owner, 0);
}

uint32_t aka_pool_count(const struct aka_pool *pool, enum aka_set set)
{
    uint32_t reach = reach_of(pool);
    uint32_t count = 0;

    for (uint32_t base = 0; base < reach; base += WORD_BITS) {
        uint64_t word = atomic_load(word_of(pool, set, base));

        if (reach - base < WORD_BITS) {
            word &= bit_of(reach) - 1;
        }
        count += (uint32_t)__builtin_popcountll(word);
    }
    return count;
}

uint32_t aka_pool_count_idle(const struct aka_pool *pool)
{
    uint32_t reach = reach_of(pool);
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < reach; slot++) {
        count += AKA_LOAD(&pool->slots[slot].idle_since_us) != 0;
    }
    return count;
}

void aka_pool_set_idle(const struct aka_pool *pool, uint32_t slot,
                       uint32_t learner, aka_us idle_since_us)
{
    if (slot < pool->size) {
        AKA_STORE(&pool->slots[slot].learner, learner);
        AKA_STORE(&pool->slots[slot].idle_since_us, idle_since_us);
    }
}

struct aka_load aka_pool_load(const struct aka_pool *pool, uint32_t capacity,
                              uint32_t backlog)
{
    uint32_t queued = aka_pool_count(pool, AKA_SET_QUEUED);
    int64_t taken = (int64_t)aka_pool_count(pool, AKA_SET_TAKEN)
                    - aka_pool_count(pool, AKA_SET_AMPLE);

    return (struct aka_load){
        .capacity = capacity,
        .occupied = (uint32_t)aka_max(taken - queued, 0),
        .ripe = aka_pool_count(pool, AKA_SET_RIPE),
        .held = aka_pool_count(pool, AKA_SET_HELD),
        .waiting = backlog + queued,
    };
}

uint32_t aka_pool_sample_ripe(const struct aka_pool *pool, uint32_t *slots,
                              uint32_t most)
{
    uint32_t reach = reach_of(pool);
    uint32_t slot = AKA_LOAD(&pool->head->ripe_cursor);
    uint32_t found = 0;

    for (uint32_t passed = 0; passed < reach && found < most;) {
        uint64_t rest;
        uint32_t step = 1;

        slot = slot < reach ? slot : 0;
        rest = atomic_load(word_of(pool, AKA_SET_RIPE, slot))
               >> (slot % WORD_BITS);
        if (rest & 1) {
            slots[found++] = slot;
        }
        else {
            step = rest ? (uint32_t)__builtin_ctzll(rest)
                        : WORD_BITS - slot % WORD_BITS;
            step = (uint32_t)aka_min(step, reach - slot);
        }
        slot += step;
        passed += step;
    }
    AKA_STORE(&pool->head->ripe_cursor, slot);
    return found;
}

uint32_t aka_pool_watcher(const struct aka_pool *pool)
{
    uint32_t slot = atomic_load(&pool->head->watcher) - 1;

    return slot < pool->size ? slot : AKA_NO_SLOT;
}

bool aka_pool_watch(const struct aka_pool *pool, uint32_t slot)
{
    uint32_t post = atomic_load(&pool->head->watcher);

    if (slot >= pool->size) {
        return false;
    }
    if (post - 1 < pool->size) {
        return post - 1 == slot;
    }
    return atomic_compare_exchange_strong(&pool->head->watcher, &post,
                                          slot + 1);
}

void aka_pool_unwatch(const struct aka_pool *pool, uint32_t slot)
{
    uint32_t post = slot + 1;

    if (slot < pool->size && aka_pool_watcher(pool) == slot) {
        atomic_compare_exchange_strong(&pool->head->watcher, &post, 0);
    }
}

/* The slot is taken over before it is cleared, so that nobody else can take
 * it halfway through. One with no owner may still have stray bits. */
static void sweep_slot(const struct aka_pool *pool, uint32_t slot, int32_t pid,
                       aka_alive_fn *alive)
{
    int32_t owner = atomic_load(&pool->slots[slot].owner);
    bool stale = owner < 0 || (owner > 0 && owner != pid && !alive(owner));

    for (unsigned set = 0; owner == 0 && set < AKA_SETS; set++) {
        stale = stale || aka_pool_has(pool, (enum aka_set)set, slot);
    }
    if (stale && own(pool, slot, owner, pid)) {
        aka_pool_release(pool, slot);
    }
}

void aka_pool_sweep(const struct aka_pool *pool, uint32_t count, int32_t pid,
                    aka_alive_fn *alive)
{
    uint32_t watcher = aka_pool_watcher(pool);
    uint32_t reach = reach_of(pool);

    if (watcher != AKA_NO_SLOT) {
        sweep_slot(pool, watcher, pid, alive);
        if (!aka_pool_has(pool, AKA_SET_RIPE, watcher)) {
            aka_pool_unwatch(pool, watcher);
        }
    }
    for (uint32_t i = 0; i < count && i < reach; i++) {
        sweep_slot(pool, AKA_ADD(&pool->head->sweep_cursor, 1) % reach, pid,
                   alive);
    }
}
