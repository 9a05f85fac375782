#include "aka/os/host.h"

#include <errno.h>
#include <unistd.h>

#include "aka/os/bell.h"

/* Every slot is checked for a dead owner about this often, within a limit on
 * the checks, each a system call, that one request has to pay for. */
#define SWEEP_PERIOD_US (2 * AKA_SECOND)
#define SWEEP_MAX 64

#define WARN_DELAY_US AKA_SECOND
#define WARN_PERIOD_US (60 * AKA_SECOND)

/* How many ripe connections are tried for the post of watcher. */
#define CANDIDATES 4U

static bool is_alive(int32_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

void aka_host_start(struct aka_host *host, uint32_t capacity)
{
    AKA_STORE(&host->capacity, capacity);
    AKA_STORE(&host->key, aka_listeners_key(&host->listeners));
    atomic_store(&host->pid, getpid());
}

void aka_host_admit(struct aka_host *host, struct aka_tenancy *tenancy,
                    const struct sockaddr *peer)
{
    aka_tenancy_open(tenancy, &host->state,
                     aka_state_join(&host->state, AKA_LOAD(&host->key)),
                     AKA_LOAD(&host->capacity), peer);
}

void aka_host_post_watcher(const struct aka_host *host,
                           const struct aka_pool *pool, int bell)
{
    uint32_t slots[CANDIDATES];
    uint32_t count;

    if (aka_pool_watcher(pool) != AKA_NO_SLOT) {
        return;
    }
    count = aka_pool_sample_ripe(pool, slots, CANDIDATES);
    for (uint32_t i = 0; i < count; i++) {
        if (aka_bell_ring(bell, &host->state, pool, slots[i])) {
            return;
        }
    }
}

void aka_host_alert(const struct aka_host *host, const struct aka_pool *pool)
{
    uint32_t watcher = aka_pool_watcher(pool);

    if (watcher != AKA_NO_SLOT) {
        aka_bell_ring(-1, &host->state, pool, watcher);
    }
}

static bool is_exhausted(const struct aka_pool *pool,
                         const struct aka_load *load)
{
    return load->ripe == 0
           && AKA_LOAD(&pool->head->pressure.delay_us) >= WARN_DELAY_US
           && aka_pool_count_idle(pool) == 0;
}

bool aka_host_tick(struct aka_host *host, const struct aka_tenancy *tenancy,
                   aka_us now_us)
{
    const struct aka_pool *pool = &tenancy->pool;
    struct aka_pressure *pressure = &pool->head->pressure;
    aka_us elapsed_us = aka_elect(&pressure->ticked_us, AKA_TICK_US, now_us);
    const struct aka_learner *learner =
        tenancy->learner ? tenancy->learner : host->state.learners;
    struct aka_backlog backlog;
    struct aka_load load;

    if (elapsed_us == 0) {
        return false;
    }
    aka_pool_sweep(
        pool,
        (uint32_t)aka_clamp(AKA_LOAD(&pool->head->reach)
                                * aka_min(elapsed_us, SWEEP_PERIOD_US)
                                / SWEEP_PERIOD_US,
                            1, SWEEP_MAX),
        AKA_LOAD(&host->pid), is_alive);
    aka_host_post_watcher(host, pool, -1);
    aka_state_chronicle(&host->state, now_us);

    /* A process that is stopping cannot see the queue. */
    backlog = aka_listeners_look(&host->listeners, NULL);
    if (backlog.listeners == 0) {
        return false;
    }
    load = aka_pool_load(pool, tenancy->capacity, backlog.waiting);
    aka_pressure_update(pressure, &load, aka_learner_reported_us(learner),
                        elapsed_us, now_us);
    return is_exhausted(pool, &load)
           && aka_elect(&host->state.header->warned_us, WARN_PERIOD_US, now_us);
}
