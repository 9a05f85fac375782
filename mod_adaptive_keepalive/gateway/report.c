/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/report.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <http_main.h>

#include "aka/state/gateway_report.h"
#include "aka/state/history.h"
#include "gateway/connection.h"
#include "gateway/stream.h"

/* Of a longer queue, one request in so many is named, and stands for them. */
#define NAMED_MAX 1024U

static const struct {
    enum aka_held_by held_by;
    const char *reason; /* for the log; NULL if nobody is singled out */
} holds[AKA_HOLDS] = {
    [AKA_HOLD_RESERVE] = {AKA_HELD_BY_SHARE,
                          "they resemble requests that do not end"},
    [AKA_HOLD_MEMORY] = {AKA_HELD_BY_MEMORY, "they do not fit in memory"},
    [AKA_HOLD_PACE] = {AKA_HELD_BY_MEMORY, NULL},
    [AKA_HOLD_CPU] = {AKA_HELD_BY_CPU, "the CPUs are full"},
};

struct survey {
    struct aka_gateway_gauges gauges;
    uint32_t seen;
    uint32_t held_long[AKA_HOLDS];
    struct aka_top_list waiting[AKA_TOP_KINDS];
};

/* The address is the peer's: only a child can ask mod_remoteip. One of IPv4 is
 * shown without the prefix that maps it. */
static struct aka_top_names names_of(const struct aka_stream *stream)
{
    struct aka_request request;
    struct aka_top_names names;
    char address[INET6_ADDRSTRLEN] = "";

    stream->events->name(stream, &request);
    inet_ntop(AF_INET6, stream->entry.client.bytes, address, sizeof address);
    aka_top_name(&names, request.method, request.host, request.target,
                 strchr(address, '.') ? strrchr(address, ':') + 1 : address);
    return names;
}

static void add_entry(const struct aka_queue_entry *entry, void *context)
{
    const struct aka_stream *stream =
        aka_stream_of(AKA_AROUND(entry->ticket, struct aka_entry, ticket));
    struct survey *survey = context;
    aka_us waited_us = aka_loop_now_us - entry->since_us;
    uint32_t step = 1 + survey->gauges.queued / NAMED_MAX;

    if (stream->state != AKA_STREAM_QUEUED) {
        aka_top_set_size(aka_module_state(),
                         AKA_LOAD(&aka_gateways.slots.slots[entry->slot].pid),
                         entry->memory_bytes);
        return;
    }
    survey->gauges.held_by[holds[entry->hold].held_by]++;
    survey->gauges.oldest_wait_us =
        aka_max(survey->gauges.oldest_wait_us, waited_us);
    survey->held_long[entry->hold] += waited_us >= AKA_SEVERE_US;
    if (survey->seen++ % step == 0) {
        struct aka_top_names names = names_of(stream);

        for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
            aka_top_add_waiting(&survey->waiting[kind], names.of[kind], step,
                                waited_us);
        }
    }
}

/* A wait for a pool that is still growing has no reason here, so a start uses
 * up no line. */
static void log_hold(const struct survey *survey, enum aka_hold hold)
{
    static _Atomic aka_us logged_us[AKA_HOLDS];
    const struct aka_top_row *route = survey->waiting[AKA_TOP_ROUTES].rows;
    const struct aka_top_row *address = survey->waiting[AKA_TOP_ADDRESSES].rows;

    if (holds[hold].reason && survey->held_long[hold] > 0
        && aka_elect(&logged_us[hold], AKA_WARN_PERIOD_US, aka_loop_now_us)) {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf,
                     "AKA0060: requests are held back, because %s; of %u that "
                     "wait, %u are for %s and %u are from %s",
                     holds[hold].reason, survey->gauges.queued, route->waiting,
                     route->name, address->waiting, address->name);
    }
}

void aka_report_beat(void)
{
    const struct aka_state *state = aka_module_state();
    struct survey survey = {
        .gauges = {.held = aka_connections_count() - aka_connections_direct(),
                   .direct = aka_connections_direct(),
                   .queued = aka_streams_in(AKA_STREAM_QUEUED),
                   .sending = aka_streams_in(AKA_STREAM_FINISHED)}};

    aka_queue_visit(aka_dispatch_queue(), add_entry, &survey);
    for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
        aka_top_sort(&survey.waiting[kind]);
    }
    for (unsigned hold = 0; hold < AKA_HOLDS; hold++) {
        log_hold(&survey, hold);
    }
    aka_gateway_report_publish(state, getpid(), &survey.gauges, survey.waiting,
                               aka_loop_now_us);
    aka_history_record(state, &(struct aka_look){0}, aka_loop_now_us);
    aka_monitor_tick(0, aka_loop_now_us);
}
