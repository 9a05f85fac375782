/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/highlights.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "aka/report/advice.h"
#include "aka/version.h"

__attribute__((format(printf, 4, 5))) static void
add(struct aka_highlights *list, const char *label, struct aka_figure value,
    const char *note, ...)
{
    struct aka_highlight *item = &list->items[list->count++];
    va_list arguments;

    item->label = label;
    item->value = value;
    va_start(arguments, note);
    vsnprintf(item->note, sizeof item->note, note, arguments);
    va_end(arguments);
}

static void add_share(struct aka_highlights *list, const char *label,
                      uint64_t part, uint64_t whole, const char *of_what)
{
    add(list, label, aka_grouped(part), "%s of %s",
        aka_percent(part, whole).text, of_what);
}

static void add_timeout(struct aka_highlights *list,
                        const struct aka_vhost_report *vhost)
{
    add(list, vhost->mode == AKA_MODE_OBSERVE ? "Timeout if on" : "Timeout",
        aka_duration((uint64_t)vhost->timeout_us), "%s; the server's own is %s",
        vhost->learned ? "learned" : "not learned yet",
        aka_duration((uint64_t)vhost->ceiling_us).text);
}

/* More than the gaps: a request that is already there needs no wait. */
static void add_reused(struct aka_highlights *list, const uint64_t *counters)
{
    uint64_t requests = counters[AKA_COUNT_REQUESTS];
    uint64_t firsts = counters[AKA_COUNT_CONNECTIONS];

    add_share(list, "Reused", requests > firsts ? requests - firsts : 0,
              requests, "requests needed no new connection");
}

static void add_effects(struct aka_highlights *list, const uint64_t *counters,
                        bool holds_workers)
{
    add_share(list, "Reclaimed", counters[AKA_COUNT_CLOSED_EARLY],
              counters[AKA_COUNT_CONNECTIONS],
              "connections, closed while idle");
    add_share(list, "Announced", counters[AKA_COUNT_CLOSED_ANNOUNCED],
              counters[AKA_COUNT_REQUESTS], "responses said Connection: close");
    add(list, holds_workers ? "Worker time saved" : "Idle time saved",
        aka_duration(counters[AKA_COUNT_SAVED_US]),
        "at most; %s was still spent idle",
        aka_duration(counters[AKA_COUNT_IDLE_US]).text);
}

static void add_estimates(struct aka_highlights *list,
                          const struct aka_snapshot *snapshot,
                          const uint64_t *counters)
{
    const uint64_t idle_us = counters[AKA_COUNT_IDLE_US];
    uint64_t capacity = snapshot->workers.capacity;

    add_share(list, "Would reconnect", counters[AKA_COUNT_WOULD_RECONNECT],
              counters[AKA_COUNT_REQUESTS], "requests, if it were on");
    if (snapshot->model == AKA_MODEL_EVENT) {
        add(list, "Time spent idle", aka_duration(idle_us),
            "which holds no worker under the event MPM");
    }
    else if (capacity == 0) {
        add(list, "Worker time idle", aka_duration(idle_us),
            "held by connections between requests");
    }
    else {
        add(list, "Worker time idle", aka_duration(idle_us),
            "%s of all the time that workers had",
            aka_percent(idle_us / capacity, (uint64_t)snapshot->age_us).text);
    }
}

static void add_sharing(struct aka_highlights *list,
                        const struct aka_workers *workers)
{
    add(list, "Held", aka_grouped(workers->held),
        "connections now, with no worker of their own");
}

/* Waits and resends depend on who would be whose neighbour, which only sharing
 * itself can show. */
static void add_sharing_estimates(struct aka_highlights *list,
                                  const struct aka_workers *workers,
                                  const uint64_t *counters)
{
    uint64_t all = counters[AKA_COUNT_CONNECTIONS];
    uint64_t kept =
        counters[AKA_COUNT_PROTECTED] + counters[AKA_COUNT_LEFT_ALONE];

    add_share(list, "Could share", all > kept ? all - kept : 0, all,
              "connections, if it were on");
    add(list, "Would hold",
        aka_grouped((uint64_t)workers->in_state[AKA_WORKER_IDLE]
                    + workers->in_state[AKA_WORKER_SILENT]),
        "connections now at most, and free their workers");
    add(list, "Waited, resent", (struct aka_figure){"unknown"},
        "until it is on; no wait is over 500 ms");
}

struct aka_highlights aka_highlights_of(const struct aka_snapshot *snapshot,
                                        const struct aka_vhost_report *vhost)
{
    const uint64_t *counters = vhost->counters;
    struct aka_highlights list = {0};

    add_timeout(&list, vhost);
    add_reused(&list, counters);
    add_share(&list, "Protected", counters[AKA_COUNT_PROTECTED],
              counters[AKA_COUNT_CONNECTIONS],
              "connections, never closed early");
    if (vhost->mode == AKA_MODE_OBSERVE) {
        add_estimates(&list, snapshot, counters);
    }
    else {
        add_effects(&list, counters, snapshot->model != AKA_MODEL_EVENT);
    }
    if (vhost->policy != AKA_POLICY_AUTO) {
        return list;
    }
    if (vhost->mode == AKA_MODE_ON && snapshot->sharing == AKA_SHARING_ON) {
        add_sharing(&list, &snapshot->workers);
    }
    else if (vhost->mode == AKA_MODE_OBSERVE
             && snapshot->sharing >= AKA_SHARING_NOT_AUTO) {
        add_sharing_estimates(&list, &snapshot->workers, counters);
    }
    return list;
}

struct aka_highlights aka_advice_figures(const struct aka_snapshot *snapshot)
{
    const struct aka_memory_report *memory = &snapshot->memory;
    uint32_t fit = aka_workers_that_fit(snapshot);
    struct aka_highlights list = {0};

    add(&list, "Served at once",
        aka_grouped(aka_day_peak(snapshot, AKA_PEAK_SERVING)),
        "at the day's peak; up to %s had a connection",
        aka_grouped(aka_day_peak(snapshot, AKA_PEAK_OCCUPIED)).text);
    if (fit > 0) {
        add(&list, "Memory a child", aka_size(aka_child_peak_bytes(snapshot)),
            "at its peak; all now take %s of %s",
            aka_size(memory->used_bytes).text,
            aka_size(memory->budget_bytes).text);
        add(&list, "Workers that fit", aka_grouped(fit),
            "MaxRequestWorkers is %s",
            aka_grouped(snapshot->workers.capacity).text);
    }
    return list;
}

void aka_put_variant(const struct aka_output *out,
                     const struct aka_snapshot *snapshot)
{
    static const char *const models[] = {
        [AKA_MODEL_UNKNOWN] = "",
        [AKA_MODEL_BLOCKING] = ", prefork or worker MPM",
        [AKA_MODEL_EVENT] = ", event MPM",
        [AKA_MODEL_HTTP1] = ", HTTP/1 server",
    };

    aka_putf(out, "%s " AKA_VERSION "%s", aka_variant_name(snapshot->variant),
             models[snapshot->model]);
    if (!snapshot->stateless) {
        aka_putf(out, ", counting for %s",
                 aka_duration((uint64_t)snapshot->age_us).text);
    }
}

/* Leaves out a count of zero, unless `is_kept`. */
static void add_count(struct aka_sentence *sentence, const char *before,
                      int64_t count, const char *after, bool is_kept)
{
    size_t length = strlen(sentence->text);

    if (count > 0 || is_kept) {
        snprintf(sentence->text + length, sizeof sentence->text - length,
                 "%s%s%s", before,
                 aka_grouped((uint64_t)aka_max(count, 0)).text, after);
    }
}

struct aka_sentence aka_describe_workers(const struct aka_workers *workers)
{
    const uint32_t *in_state = workers->in_state;
    struct aka_sentence text = {""};

    add_count(&text, "", in_state[AKA_WORKER_SERVING], " serving", true);
    add_count(&text, ", ", aka_workers_idle(workers), " idle", true);
    add_count(&text, ", ", in_state[AKA_WORKER_SILENT], " silent", true);
    add_count(&text, ", ", in_state[AKA_WORKER_HANDSHAKE], " in a handshake",
              false);
    add_count(&text, ", ", in_state[AKA_WORKER_CLOSING], " closing", false);
    if (workers->capacity > 0) {
        add_count(&text, ", ", (int64_t)workers->capacity - workers->occupied,
                  " free", true);
        add_count(&text, " of ", workers->capacity, "", true);
    }
    add_count(&text, "; ", workers->waiting, " waiting", false);
    return text;
}
