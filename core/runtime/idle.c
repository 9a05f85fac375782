/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/idle.h"

static struct aka_connection *connection_at(struct aka_link *link)
{
    return AKA_CONTAINER_OF(link, struct aka_connection, link);
}

/* Keys come nearly in order, so the search from the end is short. */
static void insert(struct aka_link *list, struct aka_connection *connection,
                   aka_us key_us)
{
    struct aka_link *next = list;

    while (next->previous != list
           && connection_at(next->previous)->key_us > key_us) {
        next = next->previous;
    }
    connection->key_us = key_us;
    aka_link_before(next, &connection->link);
}

void aka_idle_init(struct aka_idle_set *set)
{
    aka_list_init(&set->kept);
    aka_list_init(&set->reclaimable);
}

void aka_idle_add(struct aka_idle_set *set, struct aka_connection *connection)
{
    insert(&set->kept, connection, aka_connection_due_us(connection));
}

void aka_idle_remove(struct aka_connection *connection)
{
    aka_unlink(&connection->link);
}

aka_us aka_idle_next_due_us(const struct aka_idle_set *set)
{
    return aka_list_is_empty(&set->kept)
               ? AKA_NEVER
               : connection_at(set->kept.next)->key_us;
}

struct aka_connection *aka_idle_expire(struct aka_idle_set *set,
                                       aka_confirm_fn *confirm, aka_us now_us)
{
    while (aka_idle_next_due_us(set) <= now_us) {
        struct aka_connection *connection = connection_at(set->kept.next);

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
        struct aka_connection *oldest = connection_at(set->reclaimable.next);

        aka_idle_remove(oldest);
        if (confirm(oldest, now_us)) {
            return oldest;
        }
        aka_idle_add(set, oldest);
    }
    return NULL;
}
