/* SPDX-License-Identifier: Apache-2.0 */
#include "state/gateway_report.h"

#include <string.h>

#include "state/layout.h"
#include "state/shared_text.h"

/* A gateway that has missed several beats is dead or stalled. */
#define EXPIRY_US (2 * AKA_SECOND)

void aka_gateway_report_status(const struct aka_state *state,
                               enum aka_gateway_status status)
{
    AKA_STORE(&state->header->gateway.status, status);
}

void aka_gateway_report_http2(const struct aka_state *state, bool is_on,
                              const char *explanation)
{
    struct aka_gateway_state *shared = &state->header->gateway;

    AKA_STORE(&shared->has_http2, is_on);
    aka_text_store(shared->http2_explanation, explanation, AKA_ADVICE_SIZE);
}

struct aka_http2_report
aka_gateway_report_read_http2(const struct aka_state *state)
{
    const struct aka_gateway_state *shared = &state->header->gateway;
    struct aka_http2_report report = {.is_on =
                                          AKA_LOAD(&shared->has_http2) != 0};

    aka_text_load(report.explanation, shared->http2_explanation,
                  AKA_ADVICE_SIZE);
    return report;
}

void aka_gateway_report_restart(const struct aka_state *state)
{
    AKA_ADD(&state->header->gateway.restarts, 1);
}

void aka_gateway_report_clear_direct(const struct aka_state *state)
{
    AKA_STORE(&state->header->gateway.reason_count, 0);
}

static bool text_is(const _Atomic char *shared, const char *text)
{
    char loaded[AKA_TEXT_SIZE];

    aka_text_load(loaded, shared, sizeof loaded);
    return strncmp(loaded, text, sizeof loaded - 1) == 0;
}

void aka_gateway_report_direct(const struct aka_state *state,
                               const char *server, const char *reason)
{
    struct aka_gateway_state *shared = &state->header->gateway;
    int64_t listed =
        aka_min(AKA_LOAD(&shared->reason_count), AKA_DIRECT_REASONS);
    uint32_t place;

    for (int64_t i = 0; i < listed; i++) {
        if (text_is(shared->reasons[i].server, server)
            && text_is(shared->reasons[i].reason, reason)) {
            return;
        }
    }
    place = AKA_ADD(&shared->reason_count, 1);
    if (place < AKA_DIRECT_REASONS) {
        aka_text_store(shared->reasons[place].server, server, AKA_TEXT_SIZE);
        aka_text_store(shared->reasons[place].reason, reason, AKA_TEXT_SIZE);
    }
}

void aka_gateway_report_read_direct(const struct aka_state *state,
                                    struct aka_direct_reasons *reasons)
{
    const struct aka_gateway_state *shared = &state->header->gateway;
    uint32_t count = AKA_LOAD(&shared->reason_count);

    reasons->count = (uint32_t)aka_min(count, AKA_DIRECT_REASONS);
    reasons->unlisted = count - reasons->count;
    for (uint32_t i = 0; i < reasons->count; i++) {
        aka_text_load(reasons->items[i].server, shared->reasons[i].server,
                      AKA_TEXT_SIZE);
        aka_text_load(reasons->items[i].reason, shared->reasons[i].reason,
                      AKA_TEXT_SIZE);
    }
}

/* The row that the process has, or else one that has expired, or NULL. */
static struct aka_gateway_row *claim_row(struct aka_gateway_state *shared,
                                         int32_t pid, aka_us now_us)
{
    for (unsigned i = 0; i < AKA_GATEWAY_ROWS; i++) {
        if (AKA_LOAD(&shared->rows[i].pid) == pid) {
            return &shared->rows[i];
        }
    }
    for (unsigned i = 0; i < AKA_GATEWAY_ROWS; i++) {
        if (aka_elect(&shared->rows[i].published_us, EXPIRY_US, now_us)) {
            AKA_STORE(&shared->rows[i].pid, pid);
            return &shared->rows[i];
        }
    }
    return NULL;
}

void aka_gateway_report_publish(const struct aka_state *state, int32_t pid,
                                const struct aka_gateway_gauges *gauges,
                                const struct aka_note *waiting, uint32_t count,
                                aka_us now_us)
{
    struct aka_gateway_state *shared = &state->header->gateway;
    struct aka_gateway_row *row = claim_row(shared, pid, now_us);
    uint32_t counts[AKA_GAUGE_COUNTS];

    if (!row) {
        return;
    }
    for (uint32_t i = 0; i < count; i++) {
        aka_note_store(&shared->waiting[row - shared->rows][i], &waiting[i]);
    }
    AKA_STORE(&row->notes, count);
    memcpy(counts, gauges, sizeof counts);
    for (size_t i = 0; i < AKA_GAUGE_COUNTS; i++) {
        AKA_STORE(&row->counts[i], counts[i]);
    }
    AKA_STORE(&row->oldest_wait_us, gauges->oldest_wait_us);
    AKA_STORE(&row->published_us, now_us);
}

static bool is_current(const struct aka_gateway_row *row, aka_us now_us)
{
    return aka_since(AKA_LOAD(&row->published_us), now_us) < EXPIRY_US;
}

uint32_t aka_gateway_row_notes(const struct aka_gateway_row *row, aka_us now_us)
{
    return is_current(row, now_us)
               ? (uint32_t)aka_min(AKA_LOAD(&row->notes), AKA_WAITING_NOTES)
               : 0;
}

struct aka_gateway_report aka_gateway_report_read(const struct aka_state *state,
                                                  aka_us now_us)
{
    const struct aka_gateway_state *shared = &state->header->gateway;
    struct aka_gateway_report report = {
        .status = AKA_LOAD(&shared->status) % AKA_GATEWAY_STATUSES,
        .restarts = AKA_LOAD(&shared->restarts),
    };
    uint32_t sums[AKA_GAUGE_COUNTS] = {0};

    for (unsigned i = 0; i < AKA_GATEWAY_ROWS; i++) {
        const struct aka_gateway_row *row = &shared->rows[i];

        if (!is_current(row, now_us)) {
            continue;
        }
        report.processes++;
        report.gauges.oldest_wait_us =
            aka_max(report.gauges.oldest_wait_us,
                    aka_load_duration(&row->oldest_wait_us));
        for (size_t n = 0; n < AKA_GAUGE_COUNTS; n++) {
            sums[n] =
                aka_bounded_count((int64_t)sums[n] + AKA_LOAD(&row->counts[n]));
        }
    }
    memcpy(&report.gauges, sums, sizeof sums);
    return report;
}
