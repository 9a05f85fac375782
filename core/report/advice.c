/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/advice.h"

/* A shortage that was seen this lately is still going on. */
#define ONGOING_US (2 * AKA_SECOND)

/* Fewer gaps than this say nothing about a site's visitors. */
#define GAPS_MIN 50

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
        {"flood", "one address flooded the server", AKA_VERDICT_LIMIT_FLOOD,
         "Limit or block that crawler: more workers would only feed it. If the "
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
    [AKA_BOTTLENECK_REQUESTS] =
        {"slow_requests", "requests took up the workers",
         AKA_VERDICT_FASTER_REQUESTS,
         "Find what makes them slow. More workers would help only with CPU to "
         "spare, and none was seen."},
    [AKA_BOTTLENECK_STARTING] =
        {"starting", "httpd was still starting workers",
         AKA_VERDICT_MORE_SPARES,
         "MaxRequestWorkers was not the limit. Keep more workers ready, with "
         "MinSpareServers or MinSpareThreads."},
};

const char *aka_bottleneck_name(enum aka_bottleneck bottleneck)
{
    return bottlenecks[bottleneck].name;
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

static void add_culprit(struct aka_sentence *text,
                        const struct aka_culprit *culprit)
{
    const char *route = culprit->names.of[AKA_TOP_ROUTES];
    const char *address = culprit->names.of[AKA_TOP_ADDRESSES];

    if (*route) {
        aka_append(text, " %s held %s of %s busy workers, for %s a request",
                   route, aka_grouped((uint64_t)culprit->route_running).text,
                   aka_grouped((uint64_t)culprit->running).text,
                   aka_duration((uint64_t)culprit->took_us).text);
        if (culprit->usual_us > 0) {
            aka_append(text, " instead of its usual %s",
                       aka_duration((uint64_t)culprit->usual_us).text);
        }
        aka_append(text, ".");
    }
    if (*address) {
        aka_append(text, " The address %s held %s.", address,
                   aka_grouped((uint64_t)culprit->address_running).text);
    }
}

static struct aka_sentence describe(const struct aka_snapshot *snapshot,
                                    const struct aka_shortage *shortage)
{
    aka_us ago_us = aka_shortage_ago_us(snapshot, shortage);
    aka_us length_us = shortage->ended_us - shortage->began_us;
    struct aka_sentence text = {"Just now"};

    if (ago_us >= ONGOING_US) {
        text = aka_sentence("%s ago", aka_duration((uint64_t)ago_us).text);
    }
    if (length_us >= AKA_SECOND) {
        aka_append(&text, ", for %s", aka_duration((uint64_t)length_us).text);
    }
    aka_append(&text, ", requests waited");
    if (shortage->delay_us >= AKA_MS) {
        aka_append(&text, shortage->stalled ? " %s or more" : " up to %s",
                   aka_duration((uint64_t)shortage->delay_us).text);
    }
    /* A passing queue is nobody's fault, and too brief to be explained. */
    if (!aka_shortage_is_severe(shortage)
        && aka_bottleneck_of(shortage) > AKA_BOTTLENECK_MEMORY) {
        aka_append(&text, " for a worker.");
        return text;
    }
    aka_append(&text, " because %s.",
               bottlenecks[aka_bottleneck_of(shortage)].cause);
    add_culprit(&text, &shortage->culprit);
    return text;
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
    const struct aka_shortage *shortage = &snapshot->history.telling;
    const struct aka_cpu_use *cpu = &shortage->cpu;
    int64_t capacity = snapshot->history.workers.capacity;
    int64_t wanted = capacity + aka_clamp(shortage->waiting, 1, capacity);
    uint32_t fit = aka_workers_that_fit(snapshot);

    if (fit > 0 && fit <= capacity) {
        advise(advice, AKA_VERDICT_MORE_MEMORY,
               aka_sentence("More workers would not fit in memory. %s",
                            bottlenecks[AKA_BOTTLENECK_MEMORY].remedy));
    }
    /* Only the module can tell a flood from visitors. A database on this
     * machine may be what is using the CPUs. */
    else if (snapshot->variant == AKA_VARIANT_MODULE && cpu->worker_us > 0
             && cpu->busy_us < cpu->machine_us - cpu->machine_us / 10) {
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
               || cause == AKA_BOTTLENECK_ROUTE
               || cause == AKA_BOTTLENECK_STUCK);
}

static struct aka_advice
advise_on_shortage(const struct aka_snapshot *snapshot,
                   const struct aka_vhost_report *vhost)
{
    const struct aka_shortage *shortage = &snapshot->history.telling;
    enum aka_bottleneck cause = aka_bottleneck_of(shortage);
    bool observes = vhost->mode == AKA_MODE_OBSERVE;
    struct aka_advice advice = {bottlenecks[cause].verdict,
                                describe(snapshot, shortage),
                                aka_sentence("%s", bottlenecks[cause].remedy)};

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
    if (cause == AKA_BOTTLENECK_REQUESTS) {
        consider_more_workers(&advice, snapshot);
    }
    if (cause == AKA_BOTTLENECK_IDLE && snapshot->model == AKA_MODEL_EVENT) {
        aka_append(&advice.remedy, " Or raise AsyncRequestWorkerFactor.");
    }
    if (observes) {
        aka_append(
            &advice.remedy,
            would_help(snapshot, vhost, cause)
                ? " AdaptiveKeepAlive On would keep workers for other requests."
                : " Turning it on would not help with this.");
    }
    return advice;
}

/* A connection that has timed out leaves no gap. But pauses thin out slowly, so
 * about as many lie in the next doubling as in the last. */
static void consider_longer_timeout(struct aka_advice *advice,
                                    const struct aka_vhost_report *vhost)
{
    uint64_t connections = vhost->counters[AKA_COUNT_CONNECTIONS];
    uint64_t late = aka_gaps_below(vhost, vhost->ceiling_us)
                    - aka_gaps_below(vhost, vhost->ceiling_us / 2);
    uint64_t expired = vhost->counters[AKA_COUNT_EXPIRED];
    uint64_t saved = late < expired ? late : expired;

    if (saved >= GAPS_MIN && saved >= connections / 10) {
        advice->remedy =
            aka_sentence("Many visitors pause for nearly KeepAliveTimeout. "
                         "Raising it to %s could save about "
                         "%s of new connections, and an idle one costs the "
                         "gateway no worker.",
                         aka_duration(2 * (uint64_t)vhost->ceiling_us).text,
                         aka_percent(saved, connections).text);
    }
}

struct aka_advice aka_advice_of(const struct aka_snapshot *snapshot)
{
    const struct aka_vhost_report *vhost = busiest_of(snapshot);
    struct aka_advice advice = {
        AKA_VERDICT_ENOUGH,
        {"In the last day, no request has had to wait under these settings."},
        {"Nothing needs to change."}};

    if (!vhost) {
        return (struct aka_advice){
            .finding = {
                "It is off or inactive, so there is nothing to go by."}};
    }
    if (snapshot->history.telling.began_us > 0) {
        advice = advise_on_shortage(snapshot, vhost);
    }
    else if (vhost->counters[AKA_COUNT_REQUESTS] == 0) {
        return (struct aka_advice){
            .finding = {"There has been no request to go by yet."}};
    }
    if (advice.verdict <= AKA_VERDICT_COPING
        && snapshot->history.gateway.status == AKA_GATEWAY_ON) {
        consider_longer_timeout(&advice, vhost);
    }
    return advice;
}
