/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/idle.h"

static struct aka_connection *first_of(struct aka_heap_node *heap)
{
    return AKA_CONTAINER_OF(heap, struct aka_connection, node);
}

static void insert(struct aka_heap_node **heap,
                   struct aka_connection *connection, aka_us key_us)
{
    connection->heap = heap;
    aka_timer_set(heap, &connection->node, key_us);
}

void aka_idle_add(struct aka_idle_set *set, struct aka_connection *connection)
{
    insert(&set->kept, connection, aka_connection_due_us(connection));
}

void aka_idle_remove(struct aka_connection *connection)
{
    if (connection->heap) {
        aka_timer_set(connection->heap, &connection->node, AKA_NEVER);
        connection->heap = NULL;
    }
}

aka_us aka_idle_next_due_us(const struct aka_idle_set *set)
{
    return aka_timers_due_us(set->kept);
}

struct aka_connection *aka_idle_expire(struct aka_idle_set *set,
                                       aka_confirm_fn *confirm, aka_us now_us)
{
    while (aka_idle_next_due_us(set) <= now_us) {
        struct aka_connection *connection = first_of(set->kept);

        aka_idle_remove(connection);
        if (!confirm(connection, now_us)) {
            aka_idle_add(set, connection);
        }
        else if (connection->plan == AKA_PLAN_EXPIRE) {
            return connection;
        }
        else {
            insert(&set->reclaimable, connection, connection->idle_since_us);
        }
    }
    return NULL;
}

struct aka_connection *aka_idle_pick(struct aka_idle_set *set,
                                     aka_confirm_fn *confirm, aka_us now_us)
{
    while (aka_idle_can_reclaim(set)) {
        struct aka_connection *oldest = first_of(set->reclaimable);

        aka_idle_remove(oldest);
        if (confirm(oldest, now_us)) {
            return oldest;
        }
        aka_idle_add(set, oldest);
    }
    return NULL;
}
