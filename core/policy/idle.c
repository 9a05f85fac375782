/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/idle.h"

#include "state/layout.h"

/* How many reclaimable connections are compared, at each end of the list. */
#define VICTIM_SAMPLE 16

/* When to ask again whether a silent connection is a browser's. */
#define EVIDENCE_PERIOD_US AKA_SECOND

/* Keys come nearly in order, so the search from the end is short. */
static void insert(struct aka_idle_set *set, enum aka_idle_kind kind,
                   struct aka_connection *connection, aka_us key_us)
{
    struct aka_idle_list *list = &set->lists[kind];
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
    set->count++;
}

void aka_idle_add(struct aka_idle_set *set, struct aka_connection *connection)
{
    insert(set, AKA_IDLE_KEPT, connection,
           aka_min(aka_connection_due_us(connection), connection->until_us));
}

void aka_idle_remove(struct aka_idle_set *set,
                     struct aka_connection *connection)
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
    set->count--;
}

void aka_idle_ask(struct aka_idle_set *set, struct aka_connection *connection,
                  aka_us since_us)
{
    aka_idle_remove(set, connection);
    insert(set, AKA_IDLE_ASKING, connection, since_us);
}

aka_us aka_idle_asked_us(const struct aka_idle_set *set,
                         const struct aka_connection *connection)
{
    return connection->list == &set->lists[AKA_IDLE_ASKING] ? connection->key_us
                                                            : AKA_NEVER;
}

static aka_us first_key_us(const struct aka_idle_set *set,
                           enum aka_idle_kind kind)
{
    return set->lists[kind].first ? set->lists[kind].first->key_us : AKA_NEVER;
}

aka_us aka_idle_next_due_us(const struct aka_idle_set *set)
{
    return aka_min(first_key_us(set, AKA_IDLE_KEPT),
                   first_key_us(set, AKA_IDLE_RECLAIMABLE));
}

/* If not, it falls due again later. */
static bool may_close(struct aka_connection *connection,
                      aka_confirm_fn *confirm, aka_us now_us)
{
    if (connection->state == AKA_SILENT
        && !aka_peer_is_browser(&connection->group->state->header->peers,
                                connection->peer_key, now_us)) {
        connection->timeout_us =
            now_us - connection->idle_since_us + EVIDENCE_PERIOD_US;
        return false;
    }
    return confirm(connection, now_us);
}

struct aka_connection *aka_idle_expire(struct aka_idle_set *set,
                                       aka_confirm_fn *confirm, aka_us now_us)
{
    while (aka_idle_next_due_us(set) <= now_us) {
        struct aka_connection *connection =
            aka_idle_first(set, first_key_us(set, AKA_IDLE_KEPT) <= now_us
                                    ? AKA_IDLE_KEPT
                                    : AKA_IDLE_RECLAIMABLE);

        aka_idle_remove(set, connection);
        if (connection->until_us <= now_us) {
            return connection;
        }
        if (!may_close(connection, confirm, now_us)) {
            aka_idle_add(set, connection);
        }
        else if (connection->plan == AKA_PLAN_EXPIRE) {
            return connection;
        }
        else {
            insert(set, AKA_IDLE_RECLAIMABLE, connection, connection->until_us);
        }
    }
    return NULL;
}

static uint64_t rank_of(const struct aka_connection *connection, aka_us now_us)
{
    const struct aka_state *state = connection->group->state;

    return aka_auto_rank(&state->learned[connection->vhost].waits,
                         now_us - connection->idle_since_us);
}

static struct aka_connection *
lower_ranked(struct aka_connection *a, struct aka_connection *b, aka_us now_us)
{
    return a == b || rank_of(a, now_us) <= rank_of(b, now_us) ? a : b;
}

struct aka_connection *aka_idle_best(const struct aka_idle_set *set,
                                     aka_us now_us)
{
    struct aka_connection *old = set->lists[AKA_IDLE_RECLAIMABLE].first;
    struct aka_connection *young = set->lists[AKA_IDLE_RECLAIMABLE].last;
    struct aka_connection *best = old;

    for (int i = 0; i < VICTIM_SAMPLE && old && young; i++) {
        best = lower_ranked(best, lower_ranked(old, young, now_us), now_us);
        old = old->next;
        young = young->previous;
    }
    return best;
}

struct aka_connection *aka_idle_pick(struct aka_idle_set *set,
                                     aka_confirm_fn *confirm, aka_us now_us)
{
    struct aka_connection *victim;

    while ((victim = aka_idle_best(set, now_us))) {
        aka_idle_remove(set, victim);
        if (may_close(victim, confirm, now_us)) {
            break;
        }
        aka_idle_add(set, victim);
    }
    return victim;
}
