/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/report.h"

#include <unistd.h>

#include "aka/state/history.h"
#include "gateway/connection.h"
#include "gateway/stream.h"

struct survey {
    struct aka_gateway_gauges gauges;
    uint32_t seen;
    uint32_t count;
    struct aka_note waiting[AKA_WAITING_NOTES];
};

/* Without its port or brackets, as a worker's note has it. */
static struct aka_str bare_host(struct aka_str host)
{
    char end = aka_str_strip(&host, "[") ? ']' : ':';

    return aka_str_until(&host, end);
}

/* Of a long queue, one request in so many is noted, and stands for them. */
static void note_waiting(struct survey *survey,
                         const struct aka_queue_entry *visited)
{
    struct aka_entry *entry =
        AKA_CONTAINER_OF(visited->ticket, struct aka_entry, ticket);
    uint32_t step = 1 + survey->gauges.queued / AKA_WAITING_NOTES;
    struct aka_request request;
    struct aka_origin origin;

    if (survey->seen++ % step == 0 && survey->count < AKA_WAITING_NOTES) {
        struct aka_note *note = &survey->waiting[survey->count++];

        entry->events->describe(entry, &request, &origin);
        request.host = bare_host(request.host);
        request.client = entry->client;
        aka_note_init(note, &request, visited->since_us);
        note->count = step;
    }
}

static void visit(const struct aka_queue_entry *entry, void *context)
{
    struct survey *survey = context;
    struct aka_gateway_gauges *gauges = &survey->gauges;

    if (entry->hold == AKA_HOLD_NONE) {
        gauges->running++;
        gauges->overdue += entry->is_overdue;
        gauges->computing += entry->wants_cpu;
        gauges->slow +=
            aka_max(entry->usual_us, aka_loop_now_us - entry->since_us)
            >= AKA_SLOW_US;
        aka_notes_set_size(aka_module_state(),
                           AKA_LOAD(&aka_gateways.slots.slots[entry->slot].pid),
                           entry->memory_bytes);
    }
    /* A page's many streams on one HTTP/2 connection are no shortage. */
    else if (entry->hold != AKA_HOLD_CONNECTION) {
        gauges->waiting_for[entry->hold]++;
        gauges->oldest_wait_us =
            aka_max(gauges->oldest_wait_us, aka_loop_now_us - entry->since_us);
        note_waiting(survey, entry);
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

    aka_queue_visit(aka_dispatch_queue(), visit, &survey);
    aka_gateway_report_publish(state, getpid(), &survey.gauges, survey.waiting,
                               survey.count, aka_loop_now_us);
    aka_history_record(state, &(struct aka_observation){0}, aka_top_read,
                       aka_loop_now_us);
    aka_monitor_tick(aka_loop_now_us);
}
