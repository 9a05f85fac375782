/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/metrics.h"

#include "aka/report/advice.h"

/* All but the vhosts' counters, declared once: its key, unit, scope, value and
 * meaning. */
#define GAUGE_TABLE(X)                                                         \
    X("active", FLAG, VHOST, aka_vhost_is_active(snapshot, vhost),             \
      "Whether connections are being watched")                                 \
    X("learned", FLAG, VHOST, vhost->learned,                                  \
      "Whether the timeout has been learned from traffic")                     \
    X("timeout", DURATION, VHOST, vhost->timeout_us,                           \
      "Idle time after which a connection may be closed early")                \
    X("floor", DURATION, VHOST, vhost->floor_us, "Shortest timeout allowed")   \
    X("ceiling", DURATION, VHOST, vhost->ceiling_us,                           \
      "The server's own keep-alive timeout")                                   \
    X("gateway_timeout", DURATION, VHOST, vhost->gateway_timeout_us,           \
      "Learned time that the gateway keeps an idle connection, or 0 without "  \
      "one")                                                                   \
    X("max_timeout", DURATION, VHOST, vhost->max_us,                           \
      "Longest that the gateway may keep one")                                 \
    X("workers", COUNT, SERVER, workers->capacity,                             \
      "Most workers that the server can have, or 0 if not known")              \
    X("workers_occupied", COUNT, SERVER, workers->occupied,                    \
      "Workers that have a connection")                                        \
    X("workers_idle", COUNT, SERVER, aka_workers_idle(workers),                \
      "Workers held by an idle connection")                                    \
    X("workers_idle_http2", COUNT, SERVER,                                     \
      workers->in_state[AKA_WORKER_IDLE_HTTP2],                                \
      "Of the idle workers, those whose connection is HTTP/2")                 \
    X("workers_serving", COUNT, SERVER, workers->in_state[AKA_WORKER_SERVING], \
      "Workers that are reading or answering a request")                       \
    X("workers_silent", COUNT, SERVER, workers->in_state[AKA_WORKER_SILENT],   \
      "Workers held by a connection that has sent no request yet")             \
    X("workers_handshake", COUNT, SERVER,                                      \
      workers->in_state[AKA_WORKER_HANDSHAKE], "Workers in a TLS handshake")   \
    X("workers_closing", COUNT, SERVER, workers->in_state[AKA_WORKER_CLOSING], \
      "Workers that are closing a connection")                                 \
    X("connections_held", COUNT, SERVER, gateway->gauges.held,                 \
      "Connections in the gateway")                                            \
    X("connections_sending", COUNT, SERVER, gateway->gauges.sending,           \
      "Of those, the ones whose response it is finishing with no worker")      \
    X("connections_direct", COUNT, SERVER, gateway->gauges.direct,             \
      "Connections that the gateway has left to a worker of their own")        \
    X("gateway_restarts_total", EVENTS, SERVER, gateway->restarts,             \
      "Gateways that died and were replaced")                                  \
    X("workers_short", FLAG, SERVER, workers->is_short,                        \
      "Whether a newcomer had to wait in the last few seconds")                \
    X("queue_length", COUNT, SERVER, workers->waiting,                         \
      "Requests and new connections that wait for a worker")                   \
    X("queue_delay", DURATION, SERVER, workers->delay_us,                      \
      "How long the oldest of them has waited")                                \
    X("announce_ratio", PPM, SERVER, workers->announce_ppm,                    \
      "Share of responses that auto would give Connection: close")             \
    X("workers_serving_peak", COUNT, SERVER,                                   \
      aka_day_peak(snapshot, AKA_PEAK_SERVING),                                \
      "Most requests seen being served at once in the last day")               \
    X("workers_fit", COUNT, SERVER, memory->children_fit,                      \
      "Children that fit in the memory budget now")                            \
    X("workers_fit_peak", COUNT, SERVER, aka_workers_that_fit(snapshot),       \
      "Children that fit at the day's largest size, or 0 if not known")        \
    X("memory_budget_bytes", COUNT, SERVER, memory->budget_bytes,              \
      "Memory that the children may take, or 0 if no budget applies")          \
    X("memory_used_bytes", COUNT, SERVER, memory->used_bytes,                  \
      "Memory that the children take")                                         \
    X("memory_excess_bytes", COUNT, SERVER, memory->excess_bytes,              \
      "The most that they took beyond the budget in the last minute")          \
    X("memory_child_bytes", COUNT, SERVER, memory->child_bytes,                \
      "Memory that a busy child takes, or 0 if not known")                     \
    X("memory_short", FLAG, SERVER, memory->is_short,                          \
      "Whether a request did not fit in the last seconds")                     \
    X("shortage_age", DURATION, SERVER,                                        \
      aka_shortage_ago_us(snapshot, shortage),                                 \
      "Time since the last shortage ended, or 0 if there was none")            \
    X("shortage_duration", DURATION, SERVER, aka_shortage_length_us(shortage), \
      "How long the last shortage lasted")                                     \
    X("shortage_delay", DURATION, SERVER, shortage->delay_us,                  \
      "Longest wait of a newcomer in the last shortage")                       \
    X("age", DURATION, SERVER, snapshot->age_us, "Time since counting began")

#define GAUGE(key, unit, scope, value, help)                                   \
    {key, help, AKA_UNIT_##unit, AKA_SCOPE_##scope,                            \
     AKA_UNIT_##unit == AKA_UNIT_EVENTS},
#define GAUGE_VALUE(key, unit, scope, value, help) (uint64_t)(value),

#define COUNTER(id, key, scale, help)                                          \
    {key, help, (scale) == 1 ? AKA_UNIT_COUNT : AKA_UNIT_TOTAL_US,             \
     AKA_SCOPE_VHOST, true},
#define CHECK_SCALE(id, key, scale, help)                                      \
    _Static_assert((scale) == 1 || (scale) == AKA_SECOND, "unit of " key);

AKA_COUNTER_TABLE(CHECK_SCALE)

const struct aka_metric aka_metrics[] = {GAUGE_TABLE(GAUGE)
                                             AKA_COUNTER_TABLE(COUNTER)};
const size_t aka_metric_count = AKA_COUNT_OF(aka_metrics);

const struct aka_metric aka_usage_metrics[AKA_USAGES] = {
    AKA_USAGE_TABLE(COUNTER)};

uint64_t aka_metric_value(const struct aka_snapshot *snapshot,
                          const struct aka_vhost_report *vhost, size_t index)
{
    const struct aka_workers *workers = &snapshot->history.workers;
    const struct aka_gateway_report *gateway = &snapshot->history.gateway;
    const struct aka_memory_report *memory = &snapshot->history.memory;
    const struct aka_shortage *shortage = &snapshot->history.last;
    const uint64_t gauges[] = {GAUGE_TABLE(GAUGE_VALUE)};

    return index < AKA_COUNT_OF(gauges)
               ? gauges[index]
               : vhost->counters[index - AKA_COUNT_OF(gauges)];
}

struct aka_figure aka_metric_exact(const struct aka_metric *metric,
                                   uint64_t value, aka_us duration_unit_us)
{
    switch (metric->unit) {
    case AKA_UNIT_PPM:
        return aka_decimal(value, AKA_PPM);
    case AKA_UNIT_DURATION:
        /* Whole milliseconds, so that all formats agree. */
        return aka_decimal(value / AKA_MS,
                           (uint64_t)(duration_unit_us / AKA_MS));
    case AKA_UNIT_TOTAL_US:
        return aka_decimal(value, AKA_SECOND);
    default:
        return aka_decimal(value, 1);
    }
}
