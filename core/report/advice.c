/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/advice.h"

#include <time.h>

#include "aka/config/rules.h"

/* A shortage that was seen this lately is still going on. */
#define ONGOING_US (2 * AKA_SECOND)

static const struct {
    const char *name;
    const char *cause; /* follows "because" */
    enum aka_verdict verdict;
    const char *remedy;
} bottlenecks[AKA_BOTTLENECKS] = {
    [AKA_BOTTLENECK_NONE] = {"none", "of something that was not seen",
                             AKA_VERDICT_UNKNOWN, ""},
    [AKA_BOTTLENECK_IDLE] =
        {"idle_connections", "idle connections took up the room",
         AKA_VERDICT_LOWER_TIMEOUT,
         "They are protected, or could not be closed in time. Lower the "
         "keep-alive timeout, and for silent ones, the time allowed for a "
         "request's head."},
    [AKA_BOTTLENECK_HTTP2] = {"idle_http2",
                              "idle HTTP/2 connections held the workers",
                              AKA_VERDICT_USE_EVENT,
                              "They are never closed early. Move to the event "
                              "MPM, where they hold no worker."},
    [AKA_BOTTLENECK_MEMORY] =
        {"memory", "no more of them fitted in the memory budget",
         AKA_VERDICT_MORE_MEMORY,
         "Make the largest routes smaller, or cache them. If a crawler asks "
         "for them, limit it; if visitors do, add memory or raise "
         "AdaptiveKeepAliveMemory."},
    [AKA_BOTTLENECK_CLIENTS] =
        {"slow_clients", "workers waited for slow clients",
         AKA_VERDICT_OFFLOAD_TRANSFERS,
         "Serve large responses as plain files, from a CDN or through a proxy "
         "that buffers them, and bound slow requests with RequestReadTimeout."},
    [AKA_BOTTLENECK_ADDRESS] =
        {"flood", "a few clients flooded the server", AKA_VERDICT_LIMIT_FLOOD,
         "Limit or block them: more workers would only feed a flood. If the "
         "address is your own proxy's, set up mod_remoteip."},
    [AKA_BOTTLENECK_CPU] = {"cpu", "the workers were short of CPU",
                            AKA_VERDICT_MORE_CPU,
                            "More workers would not help. Make the busiest "
                            "routes cheaper, or cache them. If a crawler asks "
                            "for them, limit it; if visitors do, add CPUs."},
    [AKA_BOTTLENECK_ROUTE] = {"flood", "one route was flooded, as by a crawler",
                              AKA_VERDICT_LIMIT_FLOOD,
                              "Cache that route, or limit the clients that ask "
                              "for it: more workers would only feed a flood."},
    [AKA_BOTTLENECK_STUCK] =
        {"stuck_route", "one route was stuck", AKA_VERDICT_FIX_ROUTE,
         "Find what it waits for, such as a lock or another server, and give "
         "that a timeout. If it is meant to stay open, serve it from "
         "elsewhere."},
    [AKA_BOTTLENECK_BACKEND] =
        {"slow_backend", "pages were slow, and not for want of CPU",
         AKA_VERDICT_FIX_BACKEND,
         "Look at what they wait for, such as the database's slow queries and "
         "locks. More workers would only add to its load."},
    [AKA_BOTTLENECK_POOL] = {"backend_pool", "their backend had no free worker",
                             AKA_VERDICT_FIX_BACKEND,
                             "If the backend has CPU and memory to spare, "
                             "enlarge its pool, as with "
                             "php-fpm's pm.max_children."},
    [AKA_BOTTLENECK_PROXIED] =
        {"backend_pool", "the workers waited for a backend, such as php-fpm",
         AKA_VERDICT_FIX_BACKEND,
         "See whether its pool is full; php-fpm logs that it has reached "
         "pm.max_children. For a queue in front of it that lets visitors pass "
         "a "
         "flood, use the prefork MPM with the gateway. The backend can stay."},
    [AKA_BOTTLENECK_RULE] =
        {"rule", "AdaptiveKeepAliveQueue let no more of them run",
         AKA_VERDICT_COPING,
         "Nothing needs to change, unless that rule is too strict."},
    [AKA_BOTTLENECK_REQUESTS] =
        {"slow_requests", "requests took up the workers",
         AKA_VERDICT_FASTER_REQUESTS,
         "Find what makes them slow or many. Without the gateway, it is not "
         "known whether more workers would help."},
    [AKA_BOTTLENECK_STARTING] =
        {"starting", "httpd was still starting workers",
         AKA_VERDICT_MORE_SPARES,
         "MaxRequestWorkers was not the limit. Keep more workers ready, with "
         "MinSpareServers or MinSpareThreads."},
};

const char *aka_bottleneck_name(const struct aka_shortage *shortage)
{
    return bottlenecks[shortage->cause].name;
}

const char *aka_verdict_name(enum aka_verdict verdict)
{
    static const char *const names[] = {
        [AKA_VERDICT_UNKNOWN] = "unknown",
        [AKA_VERDICT_ENOUGH] = "enough",
        [AKA_VERDICT_COPING] = "coping",
        [AKA_VERDICT_TURN_ON] = "turn_on",
        [AKA_VERDICT_USE_EVENT] = "use_event",
        [AKA_VERDICT_LOWER_TIMEOUT] = "lower_timeout",
        [AKA_VERDICT_MORE_WORKERS] = "more_workers",
        [AKA_VERDICT_FASTER_REQUESTS] = "faster_requests",
        [AKA_VERDICT_MORE_MEMORY] = "more_memory",
        [AKA_VERDICT_MORE_CPU] = "more_cpu",
        [AKA_VERDICT_MORE_SPARES] = "more_spares",
        [AKA_VERDICT_LIMIT_FLOOD] = "limit_flood",
        [AKA_VERDICT_FIX_ROUTE] = "fix_route",
        [AKA_VERDICT_FIX_BACKEND] = "fix_backend",
        [AKA_VERDICT_OFFLOAD_TRANSFERS] = "offload_transfers",
    };

    return names[verdict];
}

uint32_t aka_workers_that_fit(const struct aka_snapshot *snapshot)
{
    uint64_t budget_kb = snapshot->history.memory.budget_bytes / 1024;
    uint32_t child_kb = aka_day_peak(snapshot, AKA_PEAK_CHILD_KB);

    return budget_kb > 0 && child_kb > 0 ? (uint32_t)aka_clamp(
               (int64_t)(budget_kb / child_kb), 1, INT32_MAX)
                                         : 0;
}

static void add_names(struct aka_sentence *text,
                      const char (*names)[AKA_TEXT_SIZE])
{
    for (unsigned i = 0; i < AKA_CULPRITS && *names[i]; i++) {
        bool is_last = i + 1 == AKA_CULPRITS || !*names[i + 1];

        aka_append(text, "%s %s",
                   i == 0    ? ""
                   : is_last ? " and"
                             : ",",
                   names[i]);
    }
}

struct aka_sentence aka_describe_shortage(const struct aka_shortage *shortage)
{
    const struct aka_culprit *culprit = &shortage->culprit;
    aka_us length_us = aka_shortage_length_us(shortage);
    struct aka_sentence text = {""};

    if (length_us >= AKA_SECOND) {
        text = aka_sentence("for %s, ", aka_duration((uint64_t)length_us).text);
    }
    aka_append(&text, "requests waited");
    if (shortage->delay_us >= AKA_MS) {
        aka_append(&text, shortage->stalled ? " %s or more" : " up to %s",
                   aka_duration((uint64_t)shortage->delay_us).text);
    }
    /* A passing queue is nobody's fault, and too brief to be explained. */
    if (!aka_shortage_is_severe(shortage)
        && shortage->cause > AKA_BOTTLENECK_MEMORY) {
        aka_append(&text, " for a worker.");
        return text;
    }
    aka_append(&text, " because %s.", bottlenecks[shortage->cause].cause);
    if (*culprit->names[AKA_TOP_ADDRESSES][0]) {
        aka_append(&text, " Most came from");
        add_names(&text, culprit->names[AKA_TOP_ADDRESSES]);
        aka_append(&text, ".");
    }
    if (*culprit->names[AKA_TOP_ROUTES][0]) {
        add_names(&text, culprit->names[AKA_TOP_ROUTES]);
        aka_append(&text, " had %s of %s running requests",
                   aka_grouped((uint64_t)culprit->routes_running).text,
                   aka_grouped((uint64_t)culprit->running).text);
        aka_append(&text, culprit->waiting ? ", and %s of %s waiting." : ".",
                   aka_grouped((uint64_t)culprit->routes_waiting).text,
                   aka_grouped((uint64_t)culprit->waiting).text);
    }
    return text;
}

int64_t aka_shortage_time(const struct aka_snapshot *snapshot,
                          const struct aka_shortage *shortage)
{
    return snapshot->unix_time
           - (snapshot->taken_us - shortage->began_us) / AKA_SECOND;
}

struct aka_figure aka_shortage_date(const struct aka_snapshot *snapshot,
                                    const struct aka_shortage *shortage)
{
    time_t began = (time_t)aka_shortage_time(snapshot, shortage);
    struct aka_figure date = {""};
    struct tm local;

    if (localtime_r(&began, &local)) {
        (void)strftime(date.text, sizeof date.text, "%Y-%m-%d %H:%M:%S",
                       &local);
    }
    return date;
}

/* Halves the workers of a route that floods or is stuck. The route is a
 * client's text, so it is offered only if the configuration would take it
 * literally. */
static void consider_rule(struct aka_advice *advice,
                          const struct aka_culprit *culprit)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRST"
                                "UVWXYZ0123456789/*?&=%:,@+-._~[]";
    const char *route = culprit->names[AKA_TOP_ROUTES][0];
    const char *host = strchr(route, ' ') ? strchr(route, ' ') + 1 : route;
    const char *path = host + strcspn(host, "/");
    struct aka_sentence value = aka_sentence(
        "%s last max=%s", path,
        aka_decimal((uint64_t)aka_max(culprit->routes_running / 2, 1), 1).text);

    if (path[strspn(path, "/*")] != '\0' && path[strspn(path, plain)] == '\0'
        && strlen(route) < AKA_TEXT_SIZE - 3
        && aka_rule_parse(&(struct aka_rule){0}, value.text,
                          &(struct aka_refusal){0})) {
        advice->rule = aka_sentence("AdaptiveKeepAliveQueue %s", value.text);
        aka_append(
            &advice->remedy,
            " If other pages suffer, cap it in the configuration of %.*s:",
            (int)(path - host), host);
    }
}

/* Its mode is the one that counts. NULL if none is watched. */
static const struct aka_vhost_report *
busiest_of(const struct aka_snapshot *snapshot)
{
    const struct aka_vhost_report *busiest = NULL;

    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *each = &snapshot->vhosts[i];

        if (aka_vhost_is_active(snapshot, each)
            && (!busiest
                || each->counters[AKA_COUNT_REQUESTS]
                       > busiest->counters[AKA_COUNT_REQUESTS])) {
            busiest = each;
        }
    }
    return busiest;
}

static void advise(struct aka_advice *advice, enum aka_verdict verdict,
                   struct aka_sentence remedy)
{
    advice->verdict = verdict;
    advice->remedy = remedy;
}

/* A queue goes on growing for as long as the workers are even a little too few,
 * so its length says nothing beyond twice as many. */
static void consider_more_workers(struct aka_advice *advice,
                                  const struct aka_snapshot *snapshot)
{
    const struct aka_shortage *shortage = &snapshot->history.for_advice;
    int64_t capacity = snapshot->history.workers.capacity;
    int64_t wanted = capacity + aka_clamp(shortage->waiting, 1, capacity);
    uint32_t fit = aka_workers_that_fit(snapshot);

    if (fit > 0 && fit <= capacity) {
        advise(advice, AKA_VERDICT_MORE_MEMORY,
               aka_sentence("More workers would not fit in memory. %s",
                            bottlenecks[AKA_BOTTLENECK_MEMORY].remedy));
    }
    else {
        advise(
            advice, AKA_VERDICT_MORE_WORKERS,
            aka_sentence(
                "They were quick, with CPU to spare. Unless akactl top shows a "
                "crawler behind them, raise MaxRequestWorkers to %s%s.",
                aka_decimal((uint64_t)(fit ? aka_min(wanted, fit) : wanted), 1)
                    .text,
                fit ? ", which fits in memory" : " if memory allows"));
    }
}

/* Where there would be a gateway, its queue would act too. The shim cannot ask
 * a protected client to close. */
static bool would_help(const struct aka_snapshot *snapshot,
                       const struct aka_vhost_report *vhost,
                       enum aka_bottleneck cause)
{
    const uint64_t *counters = vhost->counters;
    bool can_announce = snapshot->variant == AKA_VARIANT_MODULE
                        && vhost->policy == AKA_POLICY_AUTO;
    uint64_t kept = counters[AKA_COUNT_LEFT_ALONE]
                    + (can_announce ? 0 : counters[AKA_COUNT_PROTECTED]);

    if (cause == AKA_BOTTLENECK_IDLE) {
        return kept <= counters[AKA_COUNT_CONNECTIONS] / 2;
    }
    return can_announce
           && snapshot->history.gateway.status == AKA_GATEWAY_NOT_AUTO
           && (cause == AKA_BOTTLENECK_CLIENTS
               || cause == AKA_BOTTLENECK_ADDRESS
               || cause == AKA_BOTTLENECK_PROXIED
               || cause == AKA_BOTTLENECK_REQUESTS);
}

static struct aka_advice
advise_on_shortage(const struct aka_snapshot *snapshot,
                   const struct aka_vhost_report *vhost)
{
    const struct aka_shortage *shortage = &snapshot->history.for_advice;
    enum aka_bottleneck cause = (enum aka_bottleneck)shortage->cause;
    aka_us ago_us = aka_shortage_ago_us(snapshot, shortage);
    bool observes = vhost->mode == AKA_MODE_OBSERVE;
    bool has_queue = snapshot->history.gateway.status == AKA_GATEWAY_ON;
    struct aka_advice advice = {
        .verdict = bottlenecks[cause].verdict,
        .finding = {"Just now"},
        .remedy = aka_sentence("%s", bottlenecks[cause].remedy)};

    if (ago_us >= ONGOING_US) {
        advice.finding =
            aka_sentence("%s ago", aka_duration((uint64_t)ago_us).text);
    }
    aka_append(&advice.finding, ", %s", aka_describe_shortage(shortage).text);
    if (observes && cause == AKA_BOTTLENECK_IDLE
        && would_help(snapshot, vhost, cause)) {
        advise(&advice, AKA_VERDICT_TURN_ON,
               aka_sentence("Turning it on would help: set %s.",
                            snapshot->variant == AKA_VARIANT_SHIM
                                ? "AKA_MODE=On"
                                : "AdaptiveKeepAlive On"));
        return advice;
    }
    if (!aka_shortage_is_severe(shortage)) {
        advise(&advice, AKA_VERDICT_COPING,
               aka_sentence("Nothing needs to change."));
        return advice;
    }
    if (has_queue && cause == AKA_BOTTLENECK_REQUESTS) {
        consider_more_workers(&advice, snapshot);
    }
    if (cause == AKA_BOTTLENECK_ROUTE || cause == AKA_BOTTLENECK_STUCK) {
        consider_rule(&advice, &shortage->culprit);
    }
    if (cause == AKA_BOTTLENECK_IDLE && snapshot->model == AKA_MODEL_EVENT) {
        aka_append(&advice.remedy, " Or raise AsyncRequestWorkerFactor.");
    }
    if (observes) {
        aka_append(
            &advice.remedy,
            would_help(snapshot, vhost, cause)
                ? " AdaptiveKeepAlive On would let other requests pass these."
                : " Turning it on would not help with this.");
    }
    return advice;
}

struct aka_advice aka_advice_of(const struct aka_snapshot *snapshot)
{
    const struct aka_vhost_report *vhost = busiest_of(snapshot);

    if (!vhost) {
        return (struct aka_advice){
            .finding = {
                "It is off or inactive, so there is nothing to go by."}};
    }
    if (snapshot->history.for_advice.began_us > 0) {
        return advise_on_shortage(snapshot, vhost);
    }
    if (vhost->counters[AKA_COUNT_REQUESTS] == 0) {
        return (struct aka_advice){
            .finding = {"There has been no request to go by yet."}};
    }
    return (struct aka_advice){.verdict = AKA_VERDICT_ENOUGH,
                               .finding = {"In the last day, no request has "
                                           "had to wait under these settings."},
                               .remedy = {"Nothing needs to change."}};
}
