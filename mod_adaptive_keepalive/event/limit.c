/* SPDX-License-Identifier: Apache-2.0 */
/* How many more connections a child of the event MPM will accept.
 *
 * That is what runs out there, and not threads. The MPM tells neither its
 * limit nor its count, so each child keeps its own. */
#include "event.h"

#include <util_cfgtree.h>

#include "aka/runtime/event.h"

#define DEFAULT_WORKER_FACTOR 2

static struct {
    uint32_t factor;
    _Atomic uint32_t connections; /* not counting those that are closing */
    _Atomic uint32_t busy_threads;
    _Atomic bool has_room; /* as its record says */
} child;

static struct aka_event_load load(void)
{
    return (struct aka_event_load){AKA_LOAD(&child.connections),
                                   aka_child.threads,
                                   AKA_LOAD(&child.busy_threads), child.factor};
}

/* A child of another bucket has other listeners, and is no help. */
static bool has_room(void)
{
    struct aka_event_load now = load();

    return aka_buckets() == 1 && aka_event_has_room(&now);
}

static void show_room(void)
{
    AKA_STORE(&child.has_room, has_room());
    aka_worker_set_room(&aka_child.worker,
                        AKA_LOAD(&child.has_room) && !aka_child_is_stopping());
}

/* It repeats, since another thread may publish a newer count before ours. */
static void show_threads(void)
{
    uint32_t busy;

    do {
        busy = atomic_load(&child.busy_threads);
        aka_worker_set_threads(&aka_child.worker, busy);
    } while (busy != atomic_load(&child.busy_threads));
}

void aka_limit_renew(void)
{
    show_threads();
    show_room();
}

static bool count(_Atomic uint32_t *counter, bool *is_counted, bool should_be)
{
    if (*is_counted == should_be) {
        return false;
    }
    *is_counted = should_be;
    atomic_fetch_add(counter, should_be ? 1 : UINT32_MAX);
    if (has_room() != AKA_LOAD(&child.has_room)) {
        show_room();
    }
    return true;
}

void aka_limit_count(struct aka_direct *conn, bool is_open)
{
    count(&child.connections, &conn->event.is_counted, is_open);
}

void aka_limit_count_thread(struct aka_direct *conn, bool has_thread)
{
    if (count(&child.busy_threads, &conn->event.has_thread, has_thread)) {
        show_threads();
    }
}

bool aka_limit_must_shed(void)
{
    struct aka_event_load now = load();

    return aka_event_must_shed(&aka_child.process.group, &now);
}

uint32_t aka_limit_spare_threads(void)
{
    return (uint32_t)aka_max(aka_max(aka_child.threads * 3 / 4, 1)
                                 - AKA_LOAD(&child.busy_threads),
                             0);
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

void aka_limit_start(void)
{
    child.factor = worker_factor();
    aka_worker_take(&aka_child.worker, &aka_child.process.group,
                    AKA_WORKER_SERVING);
    aka_limit_renew();
}
