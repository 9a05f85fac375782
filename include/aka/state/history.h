/* SPDX-License-Identifier: Apache-2.0 */
/* What the server remembers for reports. Gateways and workers add to it as they
 * tick. When there is no gateway and all workers are stuck, none does, so
 * others have to look from outside. */
#ifndef AKA_HISTORY_H
#define AKA_HISTORY_H

#include "aka/memory.h"
#include "aka/state/shortage.h"

/* What the caller has seen of the listeners, which is not in the state. All
 * zeroes is nothing. */
struct aka_observation {
    uint32_t backlog; /* connections in the listeners' queues */
    aka_us waited_us; /* how long a newcomer has been there, or was */
};

/* Takes a sample, if one is due or `seen` has news. `read_top` is
 * aka_top_read, or NULL in the shim, which notes no requests and whose hooks
 * must not allocate. */
void aka_history_record(const struct aka_state *state,
                        const struct aka_observation *seen,
                        aka_top_fn *read_top, aka_us now_us);

/* Notes the length of the listeners' queues, and returns for how long they have
 * stood with nobody admitted. It takes no sample, and so is safe for root. */
aka_us aka_history_note_backlog(const struct aka_state *state, uint32_t backlog,
                                aka_us now_us);

/* The connections that have left the listeners' queues, wrapping. */
uint32_t aka_history_admitted(const struct aka_state *state);

/* A line is not repeated sooner. Each cause has its own period, so that one
 * never stands in the way of another. */
#define AKA_WARN_PERIOD_US (60 * AKA_SECOND)

/* True for one caller, when a severe shortage is worth a line in the log. */
bool aka_history_elect_warner(const struct aka_state *state, aka_us now_us);

/* Likewise, every ten seconds while clients flood the server. */
bool aka_history_elect_flood_warner(const struct aka_state *state,
                                    aka_us now_us);

enum aka_peak {
    AKA_PEAK_SERVING,
    AKA_PEAK_OCCUPIED,
    AKA_PEAK_HELD,
    AKA_PEAK_DELAY_MS,
    AKA_PEAK_TIMEOUT_MS, /* the main server's */
    AKA_PEAK_MEMORY_MB,
    AKA_PEAK_CHILD_KB,
    AKA_PEAKS
};

/* Peaks are kept for about five minutes, an hour and a day. */
enum aka_scale {
    AKA_SCALE_MINUTES,
    AKA_SCALE_HOUR,
    AKA_SCALE_DAY,
    AKA_SCALES
};

#define AKA_SCALE_STEPS 144U

static inline aka_us aka_scale_step_us(enum aka_scale scale)
{
    return (aka_us[AKA_SCALES]){2, 30, 600}[scale] * AKA_SECOND;
}

struct aka_period {
    bool known; /* false if it has no sample */
    uint32_t peaks[AKA_PEAKS];
};

#define AKA_INCIDENTS 10U

/* A private copy, with every value bounded. */
struct aka_history_report {
    struct aka_workers workers;
    struct aka_gateway_report gateway;
    struct aka_memory_report memory;
    struct aka_shortage last;

    /* For advice: the last severe one of the day under the present settings,
     * or else the last. */
    struct aka_shortage for_advice;
    uint32_t incident_count;
    struct aka_shortage
        incidents[AKA_INCIDENTS]; /* severe ones, newest first */
    struct aka_period periods[AKA_SCALES][AKA_SCALE_STEPS]; /* oldest first */
};

/* All as it would be after a sample. It writes nothing to the state. */
void aka_history_read(const struct aka_state *state,
                      const struct aka_observation *seen,
                      const struct aka_top *top,
                      struct aka_history_report *report, aka_us now_us);

#endif
