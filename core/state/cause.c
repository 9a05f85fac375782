/* SPDX-License-Identifier: Apache-2.0 */
/* Why requests wait at one moment, and who is behind it. With a gateway, the
 * queue gives the reason. Without one, only the workers' states are known. */
#include "state/sample.h"

/* Such as two thirds of the requests, with six tenths of the time. */
#define FLOOD_BLAME 0.4

/* More than the six connections of one browser. */
#define FLOOD_MIN 8

/* What is quicker is a file, and the queue lets those pass without a rule. */
#define PAGE_MIN_US (2 * AKA_MS)

/* The first rows, as long as each has a good part of the first one's blame. */
static uint32_t count_blamed(const struct aka_top_list *list)
{
    uint32_t count = 0;

    while (count < list->count && count < AKA_CULPRITS
           && list->rows[count].blame > 0
           && 8 * list->rows[count].blame >= list->rows->blame) {
        count++;
    }
    return count;
}

/* Whoever blocks a proxy, or this host, blocks the site. A private address that
 * nearly all requests come from is taken for one even if it adds no header. */
static bool may_be_proxy(const struct aka_top_row *client,
                         const struct aka_top_row *all)
{
    return strcmp(client->name, "127.0.0.1") == 0
           || strcmp(client->name, "::/64") == 0
           || 2 * client->via_proxy > client->requests
           || (client->is_private
               && client->requests >= all->requests - all->requests / 10);
}

uint32_t aka_count_flooders(const struct aka_top *top)
{
    const struct aka_top_list *list = &top->lists[AKA_TOP_ADDRESSES];
    int64_t all = aka_top_present(&top->all);
    int64_t together = 0;
    uint32_t count = 0;

    for (; count < count_blamed(list); count++) {
        int64_t present = aka_top_present(&list->rows[count]);

        if (present < aka_max(FLOOD_MIN, all / 5)
            || may_be_proxy(&list->rows[count], &top->all)) {
            break;
        }
        together += present;
    }
    return 2 * together > all ? count : 0;
}

/* When a database is slow, the largest office has the most requests, but those
 * of the other clients are slow too, or have yet to get a worker. */
static bool is_slow_for_all(const struct aka_top *top, uint32_t flooders)
{
    struct aka_top_row others = top->all;

    for (uint32_t i = 0; i < flooders; i++) {
        const struct aka_top_row *row = &top->lists[AKA_TOP_ADDRESSES].rows[i];

        others.running -= row->running;
        others.waiting -= row->waiting;
        others.late -= row->late;
        others.lately_us -= row->lately_us;
        others.slow_us -= row->slow_us;
    }
    return aka_top_is_slow(&top->all)
           && (aka_top_is_slow(&others)
               || 2 * others.late > aka_top_present(&others));
}

/* A flood that fills the CPUs does slow the others' requests. */
static bool is_flooded(const struct aka_top *top, enum aka_hold hold)
{
    uint32_t flooders = aka_count_flooders(top);

    return flooders > 0
           && (hold == AKA_HOLD_CPU || !is_slow_for_all(top, flooders));
}

static struct aka_culprit culprit_of(const struct aka_top *top)
{
    const struct aka_top_list *routes = &top->lists[AKA_TOP_ROUTES];
    const uint32_t counts[] = {count_blamed(routes), aka_count_flooders(top)};
    struct aka_culprit culprit = {.running = top->all.running,
                                  .waiting = top->all.waiting};

    for (uint32_t i = 0; i < counts[AKA_TOP_ROUTES]; i++) {
        culprit.routes_running += routes->rows[i].running;
        culprit.routes_waiting += routes->rows[i].waiting;
    }
    for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
        for (uint32_t i = 0; i < counts[kind]; i++) {
            memcpy(culprit.names[kind][i], top->lists[kind].rows[i].name,
                   AKA_TEXT_SIZE);
        }
    }
    return culprit;
}

/* What keeps the workers from running requests, if anything does. */
static enum aka_bottleneck blame_workers(const struct aka_workers *workers,
                                         enum aka_model model)
{
    const uint32_t *in_state = workers->in_state;
    uint32_t active =
        in_state[AKA_WORKER_SERVING] + in_state[AKA_WORKER_HANDSHAKE];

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

/* Whether limiting the first route would help other pages. Many sites have one
 * route for all of theirs, and there a limit would only slow the site. */
static bool has_other_pages(const struct aka_top_list *routes)
{
    int64_t others = 0;

    for (uint32_t i = 1; i < routes->count; i++) {
        const struct aka_top_row *row = &routes->rows[i];

        if (row->worker_us >= row->requests * PAGE_MIN_US) {
            others += row->requests + row->waiting;
        }
    }
    return 50 * others > routes->rows->requests;
}

static enum aka_bottleneck blame_queue(const struct aka_sample *sample,
                                       const struct aka_top *top)
{
    const struct aka_gateway_gauges *gauges = &sample->gateway.gauges;
    const struct aka_top_row *route = top->lists[AKA_TOP_ROUTES].rows;
    const struct aka_top_row *all = &top->all;
    enum aka_hold hold = sample->workers.wait_reason;
    bool can_limit =
        !route->is_broad && has_other_pages(&top->lists[AKA_TOP_ROUTES]);
    /* Requests that share full CPUs become slow and overdue too. */
    enum aka_bottleneck slowness = 2 * gauges->computing > gauges->running
                                       ? AKA_BOTTLENECK_CPU
                                       : AKA_BOTTLENECK_BACKEND;

    if (hold == AKA_HOLD_RULE) {
        return AKA_BOTTLENECK_RULE;
    }
    /* The reserve is also kept from a crawler's new or slow pages. */
    if ((hold == AKA_HOLD_RESERVE && !is_flooded(top, hold))
        || (hold != AKA_HOLD_CPU && 2 * gauges->overdue > gauges->running)) {
        return can_limit && 3 * route->running > 2 * all->running
                   ? AKA_BOTTLENECK_STUCK
                   : slowness;
    }
    if (is_flooded(top, hold)) {
        return AKA_BOTTLENECK_ADDRESS;
    }
    if (hold == AKA_HOLD_MEMORY || hold == AKA_HOLD_PACE) {
        return AKA_BOTTLENECK_MEMORY;
    }
    /* More of what is lacking would only feed a flood. */
    if (can_limit && route->blame >= FLOOD_BLAME) {
        return AKA_BOTTLENECK_ROUTE;
    }
    if (hold == AKA_HOLD_CPU || hold == AKA_HOLD_BACKEND) {
        return hold == AKA_HOLD_CPU ? AKA_BOTTLENECK_CPU : AKA_BOTTLENECK_POOL;
    }
    return 2 * gauges->slow > gauges->running ? slowness
                                              : AKA_BOTTLENECK_REQUESTS;
}

void aka_sample_explain(struct aka_sample *sample, const struct aka_top *top)
{
    const struct aka_top_row *all = &top->all;
    bool has_queue = sample->gateway.processes > 0;
    /* These wait for the rest of a request's head, and have no note yet. */
    int64_t heads =
        has_queue || sample->variant == AKA_VARIANT_SHIM
            ? 0
            : aka_max(
                sample->workers.in_state[AKA_WORKER_SERVING] - all->running, 0);

    if (sample->workers.wait_reason == AKA_HOLD_WORKERS) {
        sample->bottleneck = blame_workers(&sample->workers, sample->model);
    }
    if (sample->bottleneck != AKA_BOTTLENECK_NONE) {
        return;
    }
    sample->culprit = culprit_of(top);
    if (2 * (all->on_client + heads) > all->running + heads) {
        sample->bottleneck = AKA_BOTTLENECK_CLIENTS;
    }
    else if (has_queue) {
        sample->bottleneck = blame_queue(sample, top);
    }
    else {
        sample->bottleneck = is_flooded(top, sample->workers.wait_reason)
                                 ? AKA_BOTTLENECK_ADDRESS
                             : 2 * all->on_backend > all->running
                                 ? AKA_BOTTLENECK_PROXIED
                                 : AKA_BOTTLENECK_REQUESTS;
    }
    /* In an outage, the largest office has the most requests that wait. */
    if (sample->bottleneck != AKA_BOTTLENECK_ADDRESS
        && sample->bottleneck != AKA_BOTTLENECK_CLIENTS) {
        memset(sample->culprit.names[AKA_TOP_ADDRESSES], 0,
               sizeof sample->culprit.names[AKA_TOP_ADDRESSES]);
    }
}
