/* SPDX-License-Identifier: Apache-2.0 */
/* What the gateways have learned: which texts they have seen before, and what
 * the requests of a route cost. In both tables a key has a few places, and
 * takes that of the least used. So texts that are seen once replace each other,
 * and not those in use. */
#include "learn/ewma.h"
#include "queue/private.h"

/* An entry that is not used for this long makes way for any other. */
#define FORGET_US (1024 * AKA_SECOND)

/* A sighting is a tag, the period in which it was last made, and a count. */
#define COUNT_MASK 0x3U
#define PERIOD_MASK 0xfcU
#define TAG_MASK 0xffffff00U

_Static_assert(SIGHTINGS <= COUNT_MASK, "the count fits");

struct sighter {
    struct aka_shared *shared;
    uint32_t period;
};

static uint32_t first_way(uint64_t key, uint32_t size)
{
    return (uint32_t)(key >> 32) % (size / AKA_WAYS) * AKA_WAYS;
}

static uint32_t count_sightings(const struct aka_shared *shared, uint64_t key)
{
    for (uint32_t way = 0; way < AKA_WAYS; way++) {
        uint32_t entry =
            AKA_LOAD(&shared->sightings[first_way(key, AKA_SIGHTINGS) + way]);

        if (((entry ^ key) & TAG_MASK) == 0) {
            return entry & COUNT_MASK;
        }
    }
    return 0;
}

static bool sight(uint64_t key, void *context)
{
    const struct sighter *sighter = context;
    _Atomic uint32_t *ways =
        &sighter->shared->sightings[first_way(key, AKA_SIGHTINGS)];
    _Atomic uint32_t *place = ways;
    uint32_t least = UINT32_MAX;
    uint32_t count = 1;
    uint32_t entry;

    for (uint32_t i = 0; i < AKA_WAYS; i++) {
        _Atomic uint32_t *way = &ways[(key + i) % AKA_WAYS];
        uint32_t age;

        entry = AKA_LOAD(way);
        if (((entry ^ key) & TAG_MASK) == 0) {
            place = way;
            count = (uint32_t)aka_min((entry & COUNT_MASK) + 1, SIGHTINGS);
            break;
        }
        age = ((sighter->period - (entry & PERIOD_MASK)) & PERIOD_MASK) >> 2;
        if ((age > 1 ? 0 : entry & COUNT_MASK) < least) {
            least = age > 1 ? 0 : entry & COUNT_MASK;
            place = way;
        }
    }
    entry = ((uint32_t)key & TAG_MASK) | sighter->period | count;
    if (AKA_LOAD(place) != entry) {
        AKA_STORE(place, entry);
    }
    return count == SIGHTINGS;
}

struct aka_classes aka_routes_classify(const struct aka_queue *queue,
                                       const struct aka_request *request,
                                       aka_us now_us)
{
    struct sighter sighter = {queue->shared, (uint32_t)(now_us / FORGET_US) << 2
                                                 & PERIOD_MASK};
    struct aka_classes classes =
        aka_classes_of(request, &queue->options.hasher, sight, &sighter);

    /* Inverted, as it may also have been counted as the last level. */
    sight(~classes.exact, &sighter);
    return classes;
}

/* A route's record starts with its key. */
static _Atomic uint64_t *find(struct aka_shared *shared, uint64_t key,
                              struct aka_route *route)
{
    for (uint32_t way = 0; way < AKA_WAYS; way++) {
        _Atomic uint64_t *record =
            shared->routes[first_way(key, AKA_ROUTES) + way];

        if (AKA_LOAD(record) == key) {
            AKA_READ(route, record);
            return record;
        }
    }
    *route = (struct aka_route){.key = key};
    return NULL;
}

static _Atomic uint64_t *find_or_add(struct aka_shared *shared, uint64_t key,
                                     struct aka_route *route, aka_us now_us)
{
    _Atomic uint64_t *place = find(shared, key, route);
    int64_t least = INT64_MAX;

    if (place) {
        return place;
    }
    for (uint32_t way = 0; way < AKA_WAYS; way++) {
        _Atomic uint64_t *record =
            shared->routes[first_way(key, AKA_ROUTES) + way];
        struct aka_route other;
        aka_us idle_us;
        int64_t worth;

        AKA_READ(&other, record);
        idle_us = aka_since(other.ended_us, now_us);
        /* One whose first requests still run is in use. */
        worth = other.key && !other.ends
                    ? FORGET_US - aka_since(other.risen_us, now_us)
                    : other.ends * FORGET_US - idle_us;
        if (worth < least) {
            least = worth;
            place = record;
        }
    }
    return place;
}

static uint64_t key_of(const struct aka_queue *queue,
                       const struct aka_classes *classes)
{
    return count_sightings(queue->shared, ~classes->exact) > 1
               ? classes->exact
               : classes->keys[AKA_LEVEL_ROUTE];
}

struct aka_need aka_routes_need(const struct aka_queue *queue,
                                const struct aka_classes *classes)
{
    struct aka_need need = {.key = key_of(queue, classes),
                            .application = classes->application};
    struct aka_route like;

    find(queue->shared, need.key, &need.usual);
    need.is_timed = need.usual.ends > 0;
    need.is_guess = need.key != classes->exact;
    if (!need.is_timed && find(queue->shared, need.application, &like)) {
        need.usual.backend =
            need.usual.backend ? need.usual.backend : like.backend;
        if (!need.usual.is_sized && like.growth_kb > need.usual.growth_kb) {
            need.usual.growth_kb = like.growth_kb;
            need.is_guess = true;
        }
    }
    if (aka_need_is_cached(&need)) {
        need.usual.backend = 0;
    }
    return need;
}

static uint32_t narrow(int64_t value)
{
    return (uint32_t)aka_clamp(value, 0, UINT32_MAX);
}

/* Memory is believed at once when it rises, as a mistake there is an outage. */
static void learn_progress(struct aka_route *route, const struct aka_run *run,
                           aka_us now_us)
{
    const struct aka_cost *cost = &run->cost;

    if (cost->growth_kb >= route->growth_kb + SMALL_KB || !route->risen_us) {
        route->risen_us = now_us;
    }
    route->growth_kb = narrow(aka_max(route->growth_kb, cost->growth_kb));
    route->growth_us = narrow(aka_max(route->growth_us, cost->growth_us));
    route->is_sized = route->is_sized || run->is_settled;
    route->backend = cost->backend ? cost->backend : route->backend;
}

/* One that began before its route turned heavy says nothing of memory. Nor can
 * one be seen to need less than its child had left over. */
static void learn_end(struct aka_route *route, const struct aka_run *run,
                      aka_us now_us)
{
    const struct aka_cost *cost = &run->cost;
    double alpha = route->ends ? ALPHA : 0;
    int64_t most_kb =
        cost->growth_kb + (cost->time_us < BRIEF_US ? 0 : cost->reusable_kb);

    route->time_us = narrow(aka_ewma(route->time_us, cost->time_us, alpha));
    route->sleep_us = narrow(aka_ewma(route->sleep_us, cost->sleep_us, alpha));
    route->work_us = narrow(aka_ewma(route->work_us, cost->work_us, alpha));
    if (aka_since(route->risen_us, now_us) >= cost->time_us) {
        route->growth_kb = narrow(aka_min(
            route->growth_kb, aka_ewma(route->growth_kb, most_kb, ALPHA)));
        route->growth_us =
            narrow(aka_ewma(route->growth_us, cost->growth_us, ALPHA));
    }
    learn_progress(route, run, now_us);
    route->backend = cost->backend;
    route->brief_permille =
        (uint16_t)aka_ewma(route->brief_permille,
                           cost->time_us < BRIEF_US ? 1000 : 0, SHARE_ALPHA);
    if (cost->naps > 0) {
        int64_t seen = aka_clamp(route->unhelped_permille,
                                 1000 * cost->unhelped_naps / cost->naps,
                                 1000 - 1000 * cost->helped_naps / cost->naps);

        route->unhelped_permille =
            (uint16_t)aka_ewma(route->unhelped_permille, seen, alpha);
    }
    route->ends = (uint8_t)aka_min(route->ends + 1, SIGHTINGS);
    route->is_sized = true;
    route->ended_us = now_us;
}

/* It teaches its exact route, its application, and the pool if it is in one. */
static void teach(const struct aka_queue *queue, const struct aka_run *run,
                  void (*learn)(struct aka_route *route,
                                const struct aka_run *run, aka_us now_us),
                  aka_us now_us)
{
    const struct aka_classes *classes = &run->ticket->classes;
    uint64_t keys[] = {classes->exact, classes->application,
                       key_of(queue, classes)};

    for (size_t i = 0; i < AKA_COUNT_OF(keys) - (keys[2] == keys[0]); i++) {
        struct aka_route route;
        _Atomic uint64_t *record =
            find_or_add(queue->shared, keys[i], &route, now_us);

        learn(&route, run, now_us);
        AKA_WRITE(record, &route);
    }
}

void aka_routes_note_progress(const struct aka_queue *queue,
                              const struct aka_run *run, aka_us now_us)
{
    teach(queue, run, learn_progress, now_us);
}

void aka_routes_note_end(const struct aka_queue *queue,
                         const struct aka_run *run, aka_us now_us)
{
    teach(queue, run, learn_end, now_us);
}

bool aka_need_is_quick(const struct aka_need *need)
{
    return need->is_timed && need->usual.time_us < QUICK_US;
}

bool aka_need_is_cached(const struct aka_need *need)
{
    return need->usual.brief_permille > 500;
}

bool aka_need_is_brief(const struct aka_need *need)
{
    return need->is_timed && need->usual.time_us < BRIEF_US
           && need->usual.growth_kb < SMALL_KB;
}

aka_us aka_need_overdue_us(const struct aka_need *need)
{
    return need->is_timed ? aka_clamp(2 * (aka_us)need->usual.time_us, QUICK_US,
                                      ENDLESS_US)
                          : 2 * PATIENCE_US;
}
