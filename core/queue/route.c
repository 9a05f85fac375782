/* SPDX-License-Identifier: Apache-2.0 */
#include "queue/route.h"

#include <string.h>

#include "learn/ewma.h"
#include "queue/tuning.h"

/* FNV-1a from a secret start. */
static uint64_t mix(uint64_t key, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        key = (key ^ ((const uint8_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    }
    return key;
}

static uint64_t mix_number(uint64_t key, uint64_t number)
{
    key = (key ^ number) * UINT64_C(0x9e3779b97f4a7c15);
    return key ^ key >> 32;
}

static uint64_t mix_text(uint64_t key, struct aka_word text)
{
    return mix_number(mix(key, text.text, text.length), text.length);
}

static struct aka_word before(struct aka_word text, char end)
{
    const char *found =
        text.length ? memchr(text.text, end, text.length) : NULL;

    text.length = found ? (size_t)(found - text.text) : text.length;
    return text;
}

static struct aka_word after(struct aka_word text, size_t length)
{
    return length < text.length
               ? (struct aka_word){text.text + length, text.length - length}
               : (struct aka_word){"", 0};
}

static bool equals(struct aka_word text, const char *word)
{
    return text.length == strlen(word)
           && memcmp(text.text, word, text.length) == 0;
}

/* A word with no `=` is a value, as in the `?1712` that defeats a cache. */
static uint64_t mix_names(uint64_t key, struct aka_word query)
{
    while (query.length > 0) {
        struct aka_word pair = before(query, '&');
        struct aka_word name = before(pair, '=');

        key = name.length < pair.length ? mix_text(key, name) : key;
        query = after(query, pair.length + 1);
    }
    return key;
}

/* The first directory. In `/hello-world/` there is none, as that is a page. */
static struct aka_word directory_of(struct aka_word path)
{
    struct aka_word first = before(after(path, 1), '/');

    first.length = first.length + 2 < path.length ? first.length : 0;
    return first;
}

static struct aka_word extension_of(struct aka_word path)
{
    size_t i = path.length;

    while (i > 0 && path.text[i - 1] != '.' && path.text[i - 1] != '/') {
        i--;
    }
    return after(path, i > 0 && path.text[i - 1] == '.' ? i : path.length);
}

/* An IPv6 client has a /64 to itself. */
static uint32_t address_key(uint64_t seed, const struct aka_address *address)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};
    bool is_v4 = memcmp(address->bytes, mapped, sizeof mapped) == 0;
    uint64_t half;

    memcpy(&half, address->bytes + (is_v4 ? sizeof half : 0), sizeof half);
    return (uint32_t)mix_number(mix_number(seed, half), is_v4);
}

static uint32_t first_way(uint64_t key)
{
    return (uint32_t)(key >> 32) % (AKA_ROUTES / AKA_ROUTE_WAYS)
           * AKA_ROUTE_WAYS;
}

static struct aka_route *find(struct aka_routes *routes, uint64_t key)
{
    for (uint32_t i = first_way(key), n = 0; n < AKA_ROUTE_WAYS; i++, n++) {
        if (routes->keys[i] == key && routes->routes[i].kind) {
            return &routes->routes[i];
        }
    }
    return NULL;
}

static unsigned hits_at(const struct aka_route *route, aka_us now_us)
{
    return route->hits
           >> aka_clamp((now_us - route->asked_us) / HALF_LIFE_US, 0, 8);
}

static struct aka_kind *find_or_add_kind(struct aka_routes *routes,
                                         uint64_t key)
{
    struct aka_kind *kind = routes->kinds;

    for (size_t i = 0; i < AKA_COUNT_OF(routes->kinds); i++) {
        if (routes->kinds[i].key == key) {
            return &routes->kinds[i];
        }
    }
    while (kind->routes > 0) {
        kind++;
    }
    *kind = (struct aka_kind){.key = key};
    return kind;
}

static void init_route(struct aka_routes *routes, struct aka_route *route,
                       uint64_t key, uint64_t kind_key)
{
    if (route->kind) {
        route->kind->routes--;
    }
    *route = (struct aka_route){.key = (uint32_t)key,
                                .kind = find_or_add_kind(routes, kind_key),
                                .cost.time_us = QUICK_US};
    route->kind->routes++;
    for (size_t i = 0; i < AKA_LINES; i++) {
        aka_list_init(&route->lines[i].tickets);
        route->lines[i].route = route;
    }
}

void aka_routes_init(struct aka_routes *routes, uint64_t seed)
{
    routes->seed = seed;
    init_route(routes, &routes->unknown, seed, seed);
}

/* It replaces the route least asked for, and of equals the latest. So new paths
 * replace each other, and if that one is in use, nothing. */
static struct aka_route *insert(struct aka_routes *routes, uint64_t key,
                                uint64_t kind_key, aka_us now_us)
{
    struct aka_route *ways = &routes->routes[first_way(key)];
    struct aka_route *least = ways;

    for (struct aka_route *way = ways + 1; way < ways + AKA_ROUTE_WAYS; way++) {
        int more = (int)hits_at(way, now_us) - (int)hits_at(least, now_us);

        if (more < 0 || (more == 0 && way->asked_us > least->asked_us)) {
            least = way;
        }
    }
    if (least->tickets > 0) {
        return NULL;
    }
    routes->keys[least - routes->routes] = key;
    init_route(routes, least, key, kind_key);
    least->hits = 1;
    least->asked_us = now_us;
    return least;
}

static bool is_trusted(const struct aka_routes *routes, struct aka_word path)
{
    for (uint32_t i = 0; i < routes->trusted_count; i++) {
        if (equals(path, routes->trusted[i])) {
            return true;
        }
    }
    return false;
}

static void take(struct aka_ticket *ticket, struct aka_route *route,
                 unsigned level, aka_us now_us)
{
    ticket->route = route;
    ticket->level = (uint8_t)level;
    route->tickets++;
    route->hits = (uint8_t)aka_min(hits_at(route, now_us) + 1, UINT8_MAX);
    route->asked_us = now_us;
}

static void assign_new(struct aka_routes *routes, struct aka_ticket *ticket,
                       bool is_trusted_path, aka_us now_us)
{
    uint64_t kind_key = ticket->keys[AKA_ROUTE_LEVELS - 1];
    struct aka_route *like = NULL;
    unsigned level = 1;

    while (level < AKA_ROUTE_LEVELS
           && !(like = find(routes, ticket->keys[level]))) {
        level++;
    }
    take(ticket, like ? like : &routes->unknown, level, now_us);
    while (level-- > 0) {
        struct aka_route *route =
            insert(routes, ticket->keys[level], kind_key, now_us);

        if (route && level == 0 && is_trusted_path) {
            route->is_trusted = route->is_timed = route->is_sized = true;
            route->cost.time_us = 0;
            ticket->route->tickets--;
            take(ticket, route, 0, now_us);
        }
    }
}

void aka_routes_assign(struct aka_routes *routes, struct aka_ticket *ticket,
                       const struct aka_request *request, aka_us now_us)
{
    struct aka_word path = before(request->target, '?');
    uint64_t method =
        mix_text(mix_number(routes->seed, request->server), request->method);
    uint64_t host = mix_text(method, request->host);
    struct aka_route *route;

    ticket->address = address_key(routes->seed, request->address);
    ticket->is_safe =
        equals(request->method, "GET") || equals(request->method, "HEAD");
    ticket->keys[0] = mix_names(mix_text(host, path),
                                after(request->target, path.length + 1));
    route = find(routes, ticket->keys[0]);
    if (route) {
        take(ticket, route, 0, now_us);
        return;
    }
    ticket->keys[1] =
        mix_text(mix_text(~host, directory_of(path)), extension_of(path));
    ticket->keys[2] = mix_text(~method, extension_of(path));
    assign_new(routes, ticket, is_trusted(routes, path), now_us);
}

struct aka_route *aka_routes_at(struct aka_routes *routes,
                                const struct aka_ticket *ticket, unsigned level)
{
    if (level == AKA_ROUTE_LEVELS) {
        return NULL; /* unrelated requests say nothing of each other */
    }
    return level == ticket->level ? ticket->route
                                  : find(routes, ticket->keys[level]);
}

/* Memory is believed at once when it rises, as a mistake there is an outage. */
void aka_route_note_growth(struct aka_route *route, const struct aka_cost *cost,
                           aka_us now_us)
{
    if (cost->growth_kb >= route->cost.growth_kb + SMALL_KB) {
        route->risen_us = now_us;
    }
    route->cost.growth_kb = aka_max(route->cost.growth_kb, cost->growth_kb);
    route->cost.growth_us = aka_max(route->cost.growth_us, cost->growth_us);
}

/* The request is taken to end when it is expected to, or now. */
void aka_route_note_progress(struct aka_route *route,
                             const struct aka_cost *cost)
{
    struct aka_cost *usual = &route->cost;
    aka_us whole_us = aka_max(aka_max(cost->time_us, usual->time_us), 1);

    usual->cpu_us = aka_max(route->is_timed ? usual->cpu_us : 0,
                            cost->cpu_us * usual->time_us / whole_us);
    usual->work_us = aka_max(route->is_timed ? usual->work_us : 0,
                             cost->work_us * usual->time_us / whole_us);
}

void aka_route_note_late(struct aka_route *route, int change, aka_us now_us)
{
    route->late += change;
    if (change < 0) {
        route->kind->late_routes -= route->late == 0;
    }
    else if (route->late == 1 && ++route->kind->late_routes == OUTAGE_ROUTES) {
        route->kind->outage_us = now_us;
    }
}

/* One that began before its route turned heavy says nothing of memory. Nor can
 * one be seen to need less than its child had left over. */
void aka_route_note_finish(struct aka_route *route, const struct aka_cost *cost,
                           aka_us now_us)
{
    struct aka_cost *usual = &route->cost;
    double alpha = route->is_timed ? ALPHA : 0;
    int64_t most_kb =
        cost->growth_kb + (cost->time_us < BRIEF_US ? 0 : cost->reusable_kb);

    usual->time_us = aka_ewma(usual->time_us, cost->time_us, alpha);
    usual->cpu_us = aka_ewma(usual->cpu_us, cost->cpu_us, alpha);
    usual->work_us = aka_ewma(usual->work_us, cost->work_us, alpha);
    if (now_us - cost->time_us >= route->risen_us) {
        usual->growth_kb = aka_min(usual->growth_kb,
                                   aka_ewma(usual->growth_kb, most_kb, ALPHA));
        usual->growth_us = aka_ewma(usual->growth_us, cost->growth_us, ALPHA);
    }
    aka_route_note_growth(route, cost, now_us);
    route->is_timed = true;
    route->is_sized = true;
    route->finished_us = now_us;
}

/* In an outage, what a route did before it says nothing. */
bool aka_route_is_quick(const struct aka_route *route)
{
    const struct aka_kind *kind = route->kind;

    return route->late == 0
           && (route->is_trusted
               || (route->cost.time_us < QUICK_US
                   && (kind->late_routes < OUTAGE_ROUTES
                       || route->finished_us > kind->outage_us)));
}

bool aka_route_is_brief(const struct aka_route *route)
{
    return route->is_sized && route->cost.time_us < BRIEF_US
           && route->cost.growth_kb < SMALL_KB && aka_route_is_quick(route);
}

bool aka_route_is_costly(const struct aka_route *route)
{
    const struct aka_cost *cost = &route->cost;

    return !route->is_trusted && cost->cpu_us >= BRIEF_US
           && cost->work_us * COSTLY
                  >= cost->work_us + cost->time_us - cost->cpu_us;
}

aka_us aka_route_patience_us(const struct aka_route *route)
{
    return aka_max(PATIENCE_US, 2 * route->cost.time_us);
}
