/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/idle.h"

/* Keys come nearly in order, so the search from the end is short. */
static void insert(struct aka_idle_list *list,
                   struct aka_connection *connection, aka_us key_us)
{
    struct aka_connection *before = list->last;

    while (before && before->key_us > key_us) {
        before = before->previous;
    }
    connection->list = list;
    connection->key_us = key_us;
    connection->previous = before;
    connection->next = before ? before->next : list->first;
    *(before ? &before->next : &list->first) = connection;
    *(connection->next ? &connection->next->previous : &list->last) =
        connection;
}

void aka_idle_add(struct aka_idle_set *set, struct aka_connection *connection)
{
    insert(&set->kept, connection, aka_connection_due_us(connection));
}

void aka_idle_remove(struct aka_connection *connection)
{
    struct aka_idle_list *list = connection->list;

    if (!list) {
        return;
    }
    *(connection->previous ? &connection->previous->next : &list->first) =
        connection->next;
    *(connection->next ? &connection->next->previous : &list->last) =
        connection->previous;
    connection->list = NULL;
}

aka_us aka_idle_next_due_us(const struct aka_idle_set *set)
{
    return set->kept.first ? set->kept.first->key_us : AKA_NEVER;
}

struct aka_connection *aka_idle_expire(struct aka_idle_set *set,
                                       aka_confirm_fn *confirm, aka_us now_us)
{
    while (aka_idle_next_due_us(set) <= now_us) {
        struct aka_connection *connection = set->kept.first;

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
    struct aka_connection *oldest;

    while ((oldest = set->reclaimable.first)) {
        aka_idle_remove(oldest);
        if (confirm(oldest, now_us)) {
            break;
        }
        aka_idle_add(set, oldest);
    }
    return oldest;
}
