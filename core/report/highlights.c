/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/highlights.h"

#include <stdarg.h>
#include <stdio.h>

#include "aka/version.h"

__attribute__((format(printf, 4, 5))) static struct aka_highlight *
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
    return item;
}

static void add_count(struct aka_sentence *text, uint32_t count,
                      const char *what)
{
    if (count > 0) {
        aka_append(text, ", %s %s", aka_grouped(count).text, what);
    }
}

/* A worker that may be given no request is not called free. */
static void add_workers(struct aka_highlights *list,
                        const struct aka_workers *workers)
{
    static const char *const rest[AKA_HOLDS] = {
        [AKA_HOLD_RESERVE] = "kept for other requests",
        [AKA_HOLD_MEMORY] = "unused for want of memory",
        [AKA_HOLD_PACE] = "unused for want of memory",
        [AKA_HOLD_CPU] = "unused for want of CPU",
        [AKA_HOLD_BACKEND] = "unused while the backend is full",
    };
    const uint32_t *in_state = workers->in_state;
    struct aka_sentence text = aka_sentence(
        "%s serving", aka_grouped(in_state[AKA_WORKER_SERVING]).text);
    struct aka_highlight *item;

    add_count(&text, aka_workers_idle(workers), "idle");
    add_count(&text, in_state[AKA_WORKER_SILENT], "silent");
    add_count(&text, in_state[AKA_WORKER_HANDSHAKE], "in a handshake");
    add_count(&text, in_state[AKA_WORKER_CLOSING], "closing");
    if (workers->capacity > 0) {
        add_count(&text,
                  (uint32_t)aka_max(
                      (int64_t)workers->capacity - workers->occupied, 0),
                  workers->delay_us >= AKA_SEVERE_US
                          && workers->wait_reason == AKA_HOLD_WORKERS
                      ? "not ready"
                  : rest[workers->wait_reason] ? rest[workers->wait_reason]
                                               : "free");
        aka_append(&text, ", of %s", aka_grouped(workers->capacity).text);
    }
    item =
        add(list, "Workers", aka_grouped(workers->occupied), "%s", text.text);
    item->part = workers->occupied;
    item->whole = workers->capacity;
}

struct aka_highlights aka_flow_of(const struct aka_snapshot *snapshot)
{
    const struct aka_history_report *now = &snapshot->history;
    const struct aka_gateway_gauges *gauges = &now->gateway.gauges;
    struct aka_highlights list = {0};
    struct aka_sentence text = {"in the gateway"};

    if (now->gateway.status == AKA_GATEWAY_ON) {
        add_count(&text, gauges->sending, "of them downloading");
        add_count(&text, gauges->direct, "more direct");
        add(&list, "Held connections", aka_grouped(gauges->held), "%s",
            text.text);
    }
    text = (struct aka_sentence){"waiting for a worker"};
    if (now->workers.waiting > 0 && now->workers.delay_us >= AKA_MS) {
        aka_append(&text, ", the oldest for %s",
                   aka_duration((uint64_t)now->workers.delay_us).text);
    }
    add(&list, "Queue", aka_grouped(now->workers.waiting), "%s", text.text);
    add_workers(&list, &now->workers);
    if (now->memory.budget_bytes > 0) {
        struct aka_highlight *item;

        text = aka_sentence("of a budget of %s",
                            aka_size(now->memory.budget_bytes).text);
        if (now->memory.excess_bytes > 0) {
            aka_append(&text, "; %s over it in the last minute",
                       aka_size(now->memory.excess_bytes).text);
        }
        item = add(&list, "Memory", aka_size(now->memory.used_bytes), "%s",
                   text.text);
        item->part = now->memory.used_bytes;
        item->whole = now->memory.budget_bytes;
    }
    return list;
}

struct aka_highlights aka_peaks_of(const struct aka_snapshot *snapshot)
{
    uint32_t held = aka_day_peak(snapshot, AKA_PEAK_HELD);
    uint32_t occupied = aka_day_peak(snapshot, AKA_PEAK_OCCUPIED);
    struct aka_highlights list = {0};

    if (held > 0) {
        add(&list, "Peak connections", aka_grouped(held),
            "in the last day; stock prefork needs a worker for each");
    }
    add(&list, "Peak workers", aka_grouped(occupied),
        "seen taken in the last day, and up to %s serving",
        aka_grouped(aka_day_peak(snapshot, AKA_PEAK_SERVING)).text);
    return list;
}

static void add_share(struct aka_highlights *list, const char *label,
                      uint64_t part, uint64_t whole, const char *of_what)
{
    add(list, label, aka_grouped(part), "%s of %s",
        aka_percent(part, whole).text, of_what);
}

struct aka_highlights aka_usage_of(const struct aka_vhost_report *vhost)
{
    const uint64_t *usage = vhost->usage;
    uint64_t requests =
        usage[AKA_USAGE_REQUESTS] > 0 ? usage[AKA_USAGE_REQUESTS] : 1;
    struct aka_highlights list = {0};

    add(&list, "Requests", aka_grouped(usage[AKA_USAGE_REQUESTS]),
        "run, and %s refused by the queue",
        aka_grouped(usage[AKA_USAGE_REFUSED]).text);
    add(&list, "Worker time", aka_duration(usage[AKA_USAGE_WORKER_US]),
        "%s a request",
        aka_duration(usage[AKA_USAGE_WORKER_US] / requests).text);
    add(&list, "Time queued", aka_duration(usage[AKA_USAGE_WAITED_US]),
        "%s a request",
        aka_duration(usage[AKA_USAGE_WAITED_US] / requests).text);
    return list;
}

struct aka_highlights aka_highlights_of(const struct aka_snapshot *snapshot,
                                        const struct aka_vhost_report *vhost)
{
    const uint64_t *counters = vhost->counters;
    uint64_t requests = counters[AKA_COUNT_REQUESTS];
    uint64_t connections = counters[AKA_COUNT_CONNECTIONS];
    bool observes = vhost->mode == AKA_MODE_OBSERVE;
    struct aka_highlights list = {0};

    /* More than the gaps: a request that is already there needs no wait. */
    add_share(&list, "Reused",
              requests > connections ? requests - connections : 0, requests,
              "requests needed no new connection");
    if (vhost->gateway_timeout_us > 0) {
        add(&list, "Kept for",
            aka_duration((uint64_t)vhost->gateway_timeout_us),
            "in the gateway, learned between %s and %s",
            aka_duration((uint64_t)vhost->ceiling_us).text,
            aka_duration((uint64_t)vhost->max_us).text);
        add(&list, "Handshakes saved",
            aka_grouped(counters[AKA_COUNT_HANDSHAKES_SAVED]),
            "by requests that came after KeepAliveTimeout");
    }
    if (aka_would_have_gateway(snapshot, vhost)) {
        add_share(&list, "Would save", counters[AKA_COUNT_WOULD_SAVE],
                  connections, "handshakes, with the gateway");
        return list;
    }
    if (!aka_timeout_applies(snapshot)) {
        add_share(&list, "Timed out", counters[AKA_COUNT_EXPIRED], connections,
                  "connections");
        return list;
    }
    add(&list, observes ? "Timeout if on" : "Timeout",
        aka_duration((uint64_t)vhost->timeout_us), "%s; the server's own is %s",
        vhost->learned ? "learned" : "not learned yet",
        aka_duration((uint64_t)vhost->ceiling_us).text);
    add_share(&list, "Protected", counters[AKA_COUNT_PROTECTED], connections,
              "connections, never closed early");
    if (counters[AKA_COUNT_OPAQUE] > 0) {
        add_share(&list, "Unread", counters[AKA_COUNT_OPAQUE], connections,
                  "connections, whose TLS is not OpenSSL's shared library");
    }
    if (observes) {
        add_share(&list, "Would reconnect", counters[AKA_COUNT_WOULD_RECONNECT],
                  requests, "requests, with that timeout");
        return list;
    }
    add_share(&list, "Reclaimed", counters[AKA_COUNT_CLOSED_EARLY], connections,
              "connections, closed while idle");
    add_share(&list, "Announced", counters[AKA_COUNT_CLOSED_ANNOUNCED],
              requests, "responses said Connection: close");
    return list;
}

const struct aka_top_cells aka_top_headings = {{{"running"},
                                                {"waiting"},
                                                {"oldest"},
                                                {"memory"},
                                                {"requests"},
                                                {"time"},
                                                {"largest"}}};
const char *const aka_top_titles[AKA_TOP_KINDS] = {"Route", "Address"};

struct aka_top_cells aka_top_cells_of(const struct aka_top_row *row)
{
    const struct aka_figure none = {"-"};

    return (struct aka_top_cells){{
        aka_grouped((uint64_t)row->running),
        aka_grouped((uint64_t)row->waiting),
        row->oldest_us ? aka_duration((uint64_t)row->oldest_us) : none,
        row->running_kb ? aka_size((uint64_t)row->running_kb * 1024) : none,
        aka_grouped((uint64_t)row->requests),
        aka_duration((uint64_t)row->worker_us),
        row->peak_kb ? aka_size((uint64_t)row->peak_kb * 1024) : none,
    }};
}

struct aka_sentence aka_describe_host(const struct aka_snapshot *snapshot)
{
    static const char *const models[] = {
        [AKA_MODEL_UNKNOWN] = "",
        [AKA_MODEL_PREFORK] = ", prefork MPM",
        [AKA_MODEL_WORKER] = ", worker MPM",
        [AKA_MODEL_EVENT] = ", event MPM",
        [AKA_MODEL_HTTP1] = ", HTTP/1 server",
    };
    struct aka_sentence text = aka_sentence("%s " AKA_VERSION "%s",
                                            aka_variant_name(snapshot->variant),
                                            models[snapshot->model]);

    if (!snapshot->stateless) {
        aka_append(&text, ", counting for %s",
                   aka_duration((uint64_t)snapshot->age_us).text);
    }
    return text;
}
