/* How many more connections a child of the event MPM will accept.
 *
 * That is what runs out there, and not threads. The MPM tells neither its
 * limit nor its count, so each child keeps its own. */
#include "connection.h"

#include <ap_listen.h>
#include <ap_mpm.h>
#include <util_cfgtree.h>

#include "aka/event_limit.h"

#define DEFAULT_WORKER_FACTOR 2

static struct {
    struct aka_host *host;
    struct aka_pool pool;
    uint32_t threads;
    uint32_t factor;
    _Atomic uint32_t connections; /* not counting those that are closing */
    _Atomic uint32_t working;
    _Atomic uint32_t offer; /* the slot that tells others of its ample room */
} child;

/* A child of another bucket has other listeners, and is no help. */
static bool has_room_to_offer(void)
{
    int state = AP_MPMQ_STOPPING;

    ap_mpm_query(AP_MPMQ_MPM_STATE, &state);
    return state != AP_MPMQ_STOPPING && ap_num_listen_buckets <= 1
           && aka_event_is_ample(AKA_LOAD(&child.connections), child.threads,
                                 AKA_LOAD(&child.working), child.factor);
}

static apr_status_t withdraw_offer(void *unused)
{
    (void)unused;
    aka_pool_release(&child.pool, atomic_exchange(&child.offer, AKA_NO_SLOT));
    return APR_SUCCESS;
}

static void update_offer(void)
{
    bool is_offered = AKA_LOAD(&child.offer) != AKA_NO_SLOT;
    uint32_t slot;

    if (is_offered == has_room_to_offer()) {
        return;
    }
    if (is_offered) {
        withdraw_offer(NULL);
        return;
    }
    slot = aka_pool_take(&child.pool, AKA_LOAD(&child.host->pid));
    aka_pool_add(&child.pool, AKA_SET_AMPLE, slot);
    aka_pool_release(&child.pool, atomic_exchange(&child.offer, slot));
}

static bool count(_Atomic uint32_t *counter, bool *is_counted, bool should_be)
{
    if (*is_counted == should_be) {
        return false;
    }
    *is_counted = should_be;
    AKA_ADD(counter, should_be ? 1 : UINT32_MAX);
    return true;
}

void aka_headroom_count(struct aka_connection *conn, bool is_open)
{
    if (count(&child.connections, &conn->counted, is_open)) {
        update_offer();
    }
}

void aka_headroom_count_thread(struct aka_connection *conn, bool has_thread)
{
    if (count(&child.working, &conn->working, has_thread)) {
        update_offer();
    }
}

/* While a sibling has ample room, this child can just stop accepting. */
uint32_t aka_headroom_excess(void)
{
    uint32_t excess =
        aka_event_excess(AKA_LOAD(&child.connections), child.threads,
                         AKA_LOAD(&child.working), child.factor);

    return excess > 0 && aka_pool_count(&child.pool, AKA_SET_AMPLE) == 0
               ? excess
               : 0;
}

uint32_t aka_headroom_spare_threads(void)
{
    return (uint32_t)aka_max(
        aka_max(child.threads * 3 / 4, 1) - AKA_LOAD(&child.working), 0);
}

static uint32_t worker_factor(void)
{
    long factor = DEFAULT_WORKER_FACTOR;

    for (const ap_directive_t *node = ap_conftree; node; node = node->next) {
        if (ap_cstr_casecmp(node->directive, "AsyncRequestWorkerFactor") == 0) {
            factor = strtol(node->args + strspn(node->args, "\"'"), NULL, 10);
        }
    }
    return (uint32_t)aka_clamp(factor, 1, UINT16_MAX);
}

void aka_headroom_start(apr_pool_t *pchild, struct aka_host *host,
                        uint32_t threads)
{
    child.host = host;
    child.pool = aka_state_join(&host->state, AKA_LOAD(&host->key));
    child.threads = threads;
    child.factor = worker_factor();
    AKA_STORE(&child.offer, AKA_NO_SLOT);
    update_offer();
    apr_pool_cleanup_register(pchild, &child, withdraw_offer,
                              apr_pool_cleanup_null);
}
