/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/share.h"

#include "state/layout.h"

/* Besides what is left of its page, each connection may start another, and is
 * lost if the newcomer turns out slow. In reuses per 1000 s. */
#define BASE_YIELD 1000U
#define YIELD_MAX 100000U

/* A queue whose last waits this long is not being served by idle children. */
#define BACKED_UP_US (40 * AKA_MS)

/* Behind a slow request, connections with none waiting go this much later. */
#define QUIET_GRACE_US (AKA_SHARE_WAIT_MAX_US - AKA_SLOW_MAX_US)

/* A wait shorter than this is the kernel's and not a neighbour's. */
#define WAIT_MIN_US (5 * AKA_MS)

aka_us aka_share_from_us(const struct aka_idle_set *set,
                         const struct aka_connection *connection)
{
    if (connection->plan != AKA_PLAN_ON_DEMAND
        || !aka_connection_is_waiting(connection)) {
        return AKA_NEVER;
    }
    if (connection->list == &set->lists[AKA_IDLE_RECLAIMABLE]) {
        return 0;
    }
    /* A long promise runs from when the response has arrived, and only a
     * connection that has become reclaimable has had that confirmed. */
    if (connection->state == AKA_SILENT
        || connection->share_after_us > AKA_SHARE_WAIT_MAX_US) {
        return AKA_NEVER;
    }
    return connection->idle_since_us + connection->share_after_us;
}

/* Those past their timeout are about alike, and there may be hundreds. */
uint32_t aka_share_load(const struct aka_idle_set *set, aka_us now_us)
{
    uint32_t load = aka_idle_count(set) * BASE_YIELD;

    for (const struct aka_connection *each = aka_idle_first(set, AKA_IDLE_KEPT);
         each; each = each->next) {
        const struct aka_learned *learned =
            &each->group->state->learned[each->vhost];

        load += (uint32_t)aka_clamp(
            aka_auto_yield(&learned->waits, now_us - each->idle_since_us), 0,
            YIELD_MAX);
    }
    return load;
}

bool aka_share_is_backed_up(const struct aka_group *group, aka_us now_us)
{
    const struct aka_pressure *pressure = &group->head->pressure;

    return AKA_LOAD(&pressure->waiting) > 0
           && AKA_LOAD(&pressure->delay_us) >= BACKED_UP_US
           && aka_census_recent(group, now_us).counts[AKA_WORKER_FREE] == 0;
}

void aka_share_note_request(const struct aka_group *group, aka_us duration_us)
{
    aka_durations_record(&group->head->durations, duration_us);
}

static aka_us patience_ends_us(const struct aka_connection *connection,
                               aka_us asked_us, enum aka_obstacle obstacle,
                               aka_us since_us)
{
    aka_us slow_us = aka_durations_slow_us(&connection->group->head->durations);
    bool is_asking = asked_us != AKA_NEVER;

    switch (obstacle) {
    case AKA_BEHIND_REQUEST:
        /* A request may have waited behind others before this one. */
        return is_asking
                   ? aka_min(since_us + slow_us, asked_us + AKA_SLOW_MAX_US)
                   : since_us + slow_us + QUIET_GRACE_US;
    case AKA_BEHIND_NEWCOMER:
        return is_asking ? asked_us + slow_us : AKA_NEVER;
    default:
        return asked_us;
    }
}

aka_us aka_share_let_go_us(const struct aka_connection *connection,
                           aka_us asked_us, enum aka_obstacle obstacle,
                           aka_us since_us)
{
    aka_us sure_until_us = connection->idle_since_us + connection->sure_us;

    if (asked_us != AKA_NEVER) {
        sure_until_us =
            aka_min(sure_until_us, asked_us + AKA_SHARE_WAIT_MAX_US);
    }
    return aka_max(patience_ends_us(connection, asked_us, obstacle, since_us),
                   sure_until_us);
}

void aka_share_count_wait(const struct aka_connection *connection,
                          aka_us asked_us, bool is_resent, aka_us now_us)
{
    if (now_us - asked_us >= WAIT_MIN_US) {
        aka_connection_count(connection, AKA_COUNT_WAITED, 1);
        aka_connection_count(connection, AKA_COUNT_WAITED_US,
                             (uint64_t)(now_us - asked_us));
    }
    if (is_resent) {
        aka_connection_count(connection, AKA_COUNT_RESENDS, 1);
    }
}
