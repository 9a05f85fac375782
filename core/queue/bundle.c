/* SPDX-License-Identifier: Apache-2.0 */
/* An HTTP/2 connection can ask for a hundred things at once. Only as many as a
 * browser would ask for over HTTP/1 join the queue, and the rest wait in the
 * connection's backlog. There they are no flood, and make the server fork no
 * children that would only wait for one session's lock. */
#include "queue/private.h"

static void admit(struct aka_queue *queue, struct aka_ticket *ticket,
                  aka_us now_us)
{
    struct aka_bundle *bundle = ticket->bundle;

    aka_unlink(&ticket->lane_link);
    if (aka_list_is_empty(&bundle->backlog)) {
        aka_unlink(&bundle->link);
    }
    bundle->admitted++;
    bundle->moved_us = now_us;
    aka_order_add(queue, ticket, now_us);
}

/* A request for another path than the last does not wait for many of one. */
void aka_bundle_add(struct aka_queue *queue, struct aka_ticket *ticket,
                    uint64_t connection, aka_us now_us)
{
    const struct aka_hasher *hasher = &queue->options.hasher;
    struct aka_need need = aka_routes_need(queue, &ticket->classes);
    uint64_t path = ticket->classes.keys[AKA_LEVEL_PATH];
    struct aka_bundle *bundle;
    uint32_t most;

    if (aka_need_is_brief(&need) && !aka_route_is_stuck(queue, &need, now_us)) {
        aka_order_add(queue, ticket, now_us);
        return;
    }
    bundle = &queue->bundle_table[hasher->hash(&connection, sizeof connection,
                                               hasher->secret)
                                  % AKA_BUNDLES];
    most = BROWSER_REQUESTS * (path == bundle->path ? 1 : 2);
    bundle->path = path;
    if (!bundle->link.next) {
        aka_list_init(&bundle->backlog);
        aka_link_before(&queue->bundles, &bundle->link);
    }
    aka_link_before(&bundle->backlog, &ticket->lane_link);
    ticket->bundle = bundle;
    ticket->state = AKA_TICKET_BACKLOGGED;
    if (bundle->admitted < most) {
        admit(queue, ticket, now_us);
    }
}

void aka_bundle_remove(struct aka_ticket *ticket)
{
    struct aka_bundle *bundle = ticket->bundle;

    if (!bundle) {
        return;
    }
    if (ticket->state == AKA_TICKET_BACKLOGGED) {
        aka_unlink(&ticket->lane_link);
        if (aka_list_is_empty(&bundle->backlog)) {
            aka_unlink(&bundle->link);
        }
    }
    else {
        bundle->admitted--;
        bundle->moved_us = 0;
    }
    ticket->bundle = NULL;
}

static void admit_up_to(struct aka_queue *queue, struct aka_bundle *bundle,
                        uint32_t most, aka_us now_us)
{
    while (bundle->admitted < most && bundle->link.next) {
        admit(queue,
              AKA_CONTAINER_OF(bundle->backlog.next, struct aka_ticket,
                               lane_link),
              now_us);
    }
}

/* A connection gets more while over a quarter of the children are idle, which
 * makes the server fork few. If none of its requests ends, as streams do not,
 * it gets twice as many each second. */
bool aka_bundles_release(struct aka_queue *queue,
                         const struct aka_vacancy *vacancy, aka_us now_us)
{
    uint32_t spare = vacancy ? (uint32_t)aka_max(
                         (int64_t)vacancy->free - vacancy->children / 4 - 1, 0)
                             : 0;
    bool has_released = false;

    AKA_EACH (aka_bundle, bundle, &queue->bundles) {
        uint32_t before = bundle->admitted;

        bundle->moved_us = bundle->moved_us ? bundle->moved_us : now_us;
        admit_up_to(queue, bundle, BROWSER_REQUESTS, now_us);
        if (vacancy && now_us - bundle->moved_us >= PATIENCE_US) {
            admit_up_to(queue, bundle, 2 * bundle->admitted, now_us);
        }
        else if (spare > 0 && aka_list_is_empty(&queue->lanes)) {
            admit_up_to(queue, bundle, bundle->admitted + 1, now_us);
        }
        has_released |= bundle->admitted > before;
    }
    return has_released;
}
