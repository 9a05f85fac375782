/* SPDX-License-Identifier: Apache-2.0 */
/* The queue's classes of routes and of clients that explain the load, each at
 * the level that fits it. All here is a private copy, with bounded values. */
#ifndef AKA_TOP_H
#define AKA_TOP_H

#include "aka/state/notes.h"

/* Text for reports is cut to one less than this, and made printable ASCII. */
#define AKA_TEXT_SIZE 128U

#define AKA_TOP_ROWS 10U

/* A request is listed by itself once it has run for this long. */
#define AKA_LONG_US (3 * AKA_SECOND)

enum aka_top_kind {
    AKA_TOP_ROUTES,
    AKA_TOP_ADDRESSES,
    AKA_TOP_KINDS
};

/* The requests of a class that are in no narrower row. */
struct aka_top_row {
    char name[AKA_TEXT_SIZE];
    bool is_broad;   /* a whole host, or what remains of one */
    bool is_private; /* an address on this host or its private network */

    int64_t running;
    int64_t waiting;
    int64_t late;       /* of those that wait: for AKA_SEVERE_US or more */
    int64_t on_client;  /* of those that run */
    int64_t on_backend; /* likewise */
    int64_t via_proxy;  /* likewise, and of those that have ended */
    aka_us oldest_us;   /* of those that run or wait */
    int64_t running_kb;

    /* Estimates for the window, which include those that run. */
    int64_t requests;
    aka_us worker_us;
    aka_us lately_us; /* of that, in the last ten seconds */
    aka_us slow_us;   /* of that, by requests of AKA_SLOW_US or more */
    int64_t peak_kb;

    /* Its share of the requests that run or wait, times its share of
     * `lately_us`. So neither those who only wait behind a flood get any, nor
     * one costly request amid it, nor a flood that has ended. */
    double blame;
};

struct aka_top_list {
    uint32_t count;
    struct aka_top_row rows[AKA_TOP_ROWS]; /* by blame, and then by time */
};

struct aka_top {
    aka_us window_us;
    struct aka_top_row all;
    struct aka_top_list lists[AKA_TOP_KINDS];
    uint32_t long_count;
    struct aka_note long_running[AKA_TOP_ROWS]; /* the oldest first */
};

static inline int64_t aka_top_present(const struct aka_top_row *row)
{
    return row->running + row->waiting;
}

static inline bool aka_top_is_slow(const struct aka_top_row *row)
{
    return 2 * row->slow_us > row->lately_us;
}

typedef void aka_top_fn(const struct aka_state *state, struct aka_top *top,
                        aka_us now_us);

/* It writes nothing to the state. It allocates, and the lists are empty if that
 * fails. */
aka_top_fn aka_top_read;

#endif
