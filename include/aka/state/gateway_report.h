/* SPDX-License-Identifier: Apache-2.0 */
/* What the parent and the gateways tell the reports, through the shared state.
 * No decision depends on it. */
#ifndef AKA_GATEWAY_REPORT_H
#define AKA_GATEWAY_REPORT_H

#include "aka/queue/queue.h"
#include "aka/state/top.h"

/* Whether connections wait in a gateway, and if not, why. */
enum aka_gateway_status {
    AKA_GATEWAY_NOT_PREFORK, /* also the shim */
    AKA_GATEWAY_OFF,         /* AdaptiveKeepAliveShare Off, or httpd -X */
    AKA_GATEWAY_NOT_AUTO,    /* no virtual host is On under auto */
    AKA_GATEWAY_ALL_DIRECT,
    AKA_GATEWAY_FAILED, /* it could not be started */
    AKA_GATEWAY_ON,
    AKA_GATEWAY_STATUSES
};

#define AKA_DIRECT_REASONS 16U

void aka_gateway_report_status(const struct aka_state *state,
                               enum aka_gateway_status status);

/* The parent clears the list for each configuration, and any process may add
 * to it. A pair that is listed already is ignored, and those beyond
 * AKA_DIRECT_REASONS are only counted. `server` is a name, an address or "*".
 * `reason` follows "because", as in "it asks for client certificates". */
void aka_gateway_report_clear_direct(const struct aka_state *state);
void aka_gateway_report_direct(const struct aka_state *state,
                               const char *server, const char *reason);

#define AKA_ADVICE_SIZE 256U

/* Whether clients can use HTTP/2. The parent calls it for each configuration.
 * `explanation` is whole sentences that say why, and what to do if it is off.
 */
void aka_gateway_report_http2(const struct aka_state *state, bool is_on,
                              const char *explanation);

/* A gateway has died, and is being replaced. */
void aka_gateway_report_restart(const struct aka_state *state);

/* A page that takes longer is slow by any standard. */
#define AKA_SLOW_US (400 * AKA_MS)

/* Up to the oldest wait, every member is a uint32_t, so that it can be shared
 * and added up as an array of them. */
struct aka_gateway_gauges {
    uint32_t held;    /* connections in the gateway, whatever they are doing */
    uint32_t direct;  /* connections that it has given to a child for good */
    uint32_t queued;  /* requests that wait for a worker */
    uint32_t sending; /* responses that it is finishing without a worker */
    uint32_t running;
    uint32_t overdue;   /* of those: they have run far longer than is usual */
    uint32_t slow;      /* of those: they take AKA_SLOW_US, or usually do */
    uint32_t computing; /* of those: on a CPU, or waiting for one */
    uint32_t waiting_for[AKA_HOLDS]; /* of those that are queued */
    aka_us oldest_wait_us;           /* likewise */
};

/* Call at each beat, even when idle. What a gateway has published expires by
 * itself, so it may die at any time. `waiting` has at most AKA_WAITING_NOTES.
 */
void aka_gateway_report_publish(const struct aka_state *state, int32_t pid,
                                const struct aka_gateway_gauges *gauges,
                                const struct aka_note *waiting, uint32_t count,
                                aka_us now_us);

/* A private copy, with every value bounded. */
struct aka_gateway_report {
    enum aka_gateway_status status;
    uint32_t processes; /* that have published lately */
    uint32_t restarts;
    struct aka_gateway_gauges gauges; /* of them all */
};

struct aka_direct_reasons {
    uint32_t count;
    uint32_t unlisted;
    struct {
        char server[AKA_TEXT_SIZE];
        char reason[AKA_TEXT_SIZE];
    } items[AKA_DIRECT_REASONS];
};

struct aka_http2_report {
    bool is_on;
    char explanation[AKA_ADVICE_SIZE]; /* empty if it is not known */
};

/* These write nothing to the state. */
struct aka_http2_report
aka_gateway_report_read_http2(const struct aka_state *state);
struct aka_gateway_report aka_gateway_report_read(const struct aka_state *state,
                                                  aka_us now_us);
void aka_gateway_report_read_direct(const struct aka_state *state,
                                    struct aka_direct_reasons *reasons);

#endif
