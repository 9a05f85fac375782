/* SPDX-License-Identifier: Apache-2.0 */
/* Why requests wait at one moment, and who holds the workers. */
#include "state/sample.h"

/* A page that takes longer is slow by any standard. */
#define SLOW_US (400 * AKA_MS)

/* What takes this many times as long as it did has changed. */
#define SLOWER 4

/* Requests are stuck once they are far older than the last that ended took,
 * but not before the first of these ages, and always by the second. */
#define STUCK_MIN_US AKA_SECOND
#define STUCK_MAX_US (4 * AKA_SECOND)

/* With fewer requests running, any address may have most of them by chance. */
#define FLOOD_RUNNING_MIN 4

static int64_t demand_of(const struct aka_top_row *row)
{
    return (int64_t)row->running + row->waiting;
}

static aka_us mean_age_us(const struct aka_top_row *row)
{
    return row->running_us / aka_max(row->running, 1);
}

static aka_us took_us(const struct aka_top_row *row)
{
    return aka_max(row->latest_us, mean_age_us(row));
}

static bool has_turned_slow(const struct aka_top_row *route)
{
    return route->usual_us > 0
           && took_us(route) > SLOWER * aka_max(route->usual_us, SLOW_US / 8);
}

static bool is_stuck(const struct aka_top_row *route)
{
    return mean_age_us(route)
           >= aka_clamp(SLOWER * route->latest_us, STUCK_MIN_US, STUCK_MAX_US);
}

/* Not by those that wait, which behind a proxy all have the proxy's address. */
static const struct aka_top_row *busiest_address(const struct aka_top *top)
{
    const struct aka_top_list *list = &top->lists[AKA_TOP_ADDRESSES];
    const struct aka_top_row *busiest = list->rows;

    for (uint32_t i = 1; i < list->count; i++) {
        if (list->rows[i].running > busiest->running) {
            busiest = &list->rows[i];
        }
    }
    return busiest;
}

/* One that nearly all requests come from is more likely a proxy. */
static bool is_flooding(const struct aka_top_row *address,
                        const struct aka_top_row *all)
{
    return address->running > all->running / 2
           && (address->running >= FLOOD_RUNNING_MIN
               || demand_of(address) > demand_of(all) / 2)
           && address->ended < all->ended - all->ended / 10;
}

/* `heads` are the workers that wait for the rest of a request's head. */
static enum aka_bottleneck blame_requests(const struct aka_top *top,
                                          int64_t heads)
{
    const struct aka_top_row *all = &top->all;
    const struct aka_top_row *route = top->lists[AKA_TOP_ROUTES].rows;
    bool stands_out = 3 * demand_of(route) > 2 * demand_of(all);

    if (2 * (all->on_client + heads) > all->running + heads) {
        return AKA_BOTTLENECK_CLIENTS;
    }
    if (stands_out && is_stuck(route)) {
        return AKA_BOTTLENECK_STUCK;
    }
    if (is_flooding(busiest_address(top), all)) {
        return AKA_BOTTLENECK_ADDRESS;
    }
    if (has_turned_slow(route)) {
        return AKA_BOTTLENECK_BACKEND;
    }
    /* Visitors who ask for a quick page ask for what is on it as well. */
    if (stands_out
        && (took_us(route) >= SLOW_US || route->ended > all->ended / 2)) {
        return AKA_BOTTLENECK_ROUTE;
    }
    /* On average a running request is halfway through. */
    return 2 * mean_age_us(all) >= SLOW_US ? AKA_BOTTLENECK_BACKEND
                                           : AKA_BOTTLENECK_REQUESTS;
}

/* What keeps the server from running more requests, if not MaxRequestWorkers or
 * the queue's shares of it. */
static enum aka_bottleneck lack_of(const struct aka_workers *workers,
                                   enum aka_model model)
{
    const uint32_t *in_state = workers->in_state;
    uint32_t active =
        in_state[AKA_WORKER_SERVING] + in_state[AKA_WORKER_HANDSHAKE];

    if (workers->held_by != AKA_HELD_BY_WORKERS) {
        return workers->held_by == AKA_HELD_BY_MEMORY ? AKA_BOTTLENECK_MEMORY
               : workers->held_by == AKA_HELD_BY_CPU  ? AKA_BOTTLENECK_CPU
                                                      : AKA_BOTTLENECK_NONE;
    }
    /* An event child with threads to spare is at its limit of connections. */
    if (model == AKA_MODEL_EVENT) {
        return 2 * active > workers->capacity ? AKA_BOTTLENECK_NONE
                                              : AKA_BOTTLENECK_IDLE;
    }
    if (workers->occupied > 0 && 2 * active <= workers->occupied) {
        return 2 * in_state[AKA_WORKER_IDLE_HTTP2] + active > workers->occupied
                   ? AKA_BOTTLENECK_HTTP2
                   : AKA_BOTTLENECK_IDLE;
    }
    /* Some of a full pool are always between two requests. More spares are no
     * answer to a queue that the whole pool could not take. */
    return workers->occupied
                       + aka_max(aka_max(workers->capacity / 4, 1),
                                 workers->waiting)
                   < workers->capacity
               ? AKA_BOTTLENECK_STARTING
               : AKA_BOTTLENECK_NONE;
}

static struct aka_culprit culprit_of(const struct aka_top *top)
{
    const struct aka_top_row *route = top->lists[AKA_TOP_ROUTES].rows;
    const struct aka_top_row *address = busiest_address(top);
    struct aka_culprit culprit = {
        .running = top->all.running,
        .route_running = route->running,
        .route_waiting = route->waiting,
        .address_running = address->running,
        .took_us = took_us(route),
        .usual_us = has_turned_slow(route) ? route->usual_us : 0,
    };

    if (demand_of(route) > 1) {
        memcpy(culprit.names.of[AKA_TOP_ROUTES], route->name, AKA_TEXT_SIZE);
    }
    if (address->running > aka_max(top->all.running / 3, 1)
        || is_flooding(address, &top->all)) {
        memcpy(culprit.names.of[AKA_TOP_ADDRESSES], address->name,
               AKA_TEXT_SIZE);
    }
    return culprit;
}

void aka_sample_explain(struct aka_sample *sample, const struct aka_top *top,
                        enum aka_model model, enum aka_variant variant)
{
    enum aka_bottleneck lack = lack_of(&sample->workers, model);
    int64_t unseen = (int64_t)sample->workers.in_state[AKA_WORKER_SERVING]
                     - top->all.running;

    sample->bottleneck = lack;
    if (lack == AKA_BOTTLENECK_IDLE || lack == AKA_BOTTLENECK_HTTP2) {
        return;
    }
    sample->culprit = culprit_of(top);
    if (lack != AKA_BOTTLENECK_NONE) {
        /* More of what is lacking would only feed a flood. */
        if (is_flooding(busiest_address(top), &top->all)) {
            sample->bottleneck = AKA_BOTTLENECK_ADDRESS;
        }
    }
    else if (variant == AKA_VARIANT_SHIM) {
        sample->bottleneck = AKA_BOTTLENECK_REQUESTS; /* it notes none */
    }
    else {
        sample->bottleneck = blame_requests(
            top, sample->gateway.processes > 0 ? 0 : aka_max(unseen, 0));
    }
}
