/* SPDX-License-Identifier: Apache-2.0 */
/* The gateways' part of the shared state. */
#ifndef AKA_STATE_GATEWAY_REPORT_H
#define AKA_STATE_GATEWAY_REPORT_H

#include "aka/state/gateway_report.h"
#include "state/notes.h"

/* For the gateways of this configuration, and of two that are draining. */
#define AKA_GATEWAY_ROWS 52U

#define AKA_GAUGE_COUNTS                                                       \
    (offsetof(struct aka_gateway_gauges, oldest_wait_us) / sizeof(uint32_t))

struct aka_gateway_row {
    _Atomic int32_t pid;
    _Atomic aka_us published_us;
    _Atomic uint32_t notes;
    _Atomic uint32_t counts[AKA_GAUGE_COUNTS];
    _Atomic aka_us oldest_wait_us;
};

struct aka_shared_reason {
    _Atomic char server[AKA_TEXT_SIZE];
    _Atomic char reason[AKA_TEXT_SIZE];
};

struct aka_gateway_state {
    _Atomic uint32_t status;
    _Atomic uint32_t restarts;
    _Atomic uint32_t has_http2;
    _Atomic char http2_explanation[AKA_ADVICE_SIZE];
    _Atomic uint32_t reason_count; /* may be more than are listed */
    struct aka_shared_reason reasons[AKA_DIRECT_REASONS];
    struct aka_gateway_row rows[AKA_GATEWAY_ROWS];

    /* Apart from the rows, so that the pages of unused ones stay untouched. */
    struct aka_shared_note waiting[AKA_GATEWAY_ROWS][AKA_WAITING_NOTES];
};

/* How many of the row's notes are current. */
uint32_t aka_gateway_row_notes(const struct aka_gateway_row *row,
                               aka_us now_us);

#endif
