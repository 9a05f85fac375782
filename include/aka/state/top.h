/* SPDX-License-Identifier: Apache-2.0 */
/* The routes and the addresses that hold workers or wait for one, now and over
 * the last minutes. Each worker notes the request that it runs, and each
 * gateway those that wait in it. Only reports depend on any of it. */
#ifndef AKA_TOP_H
#define AKA_TOP_H

#include "aka/state/state.h"
#include "aka/words.h"

/* Text for reports is cut to one less than this, and made printable ASCII. */
#define AKA_TEXT_SIZE 128U

enum aka_top_kind {
    AKA_TOP_ROUTES,
    AKA_TOP_ADDRESSES,
    AKA_TOP_KINDS
};

struct aka_top_names {
    char of[AKA_TOP_KINDS][AKA_TEXT_SIZE];
};

/* The route reads "GET example.org/shop/N/reviews?sort&page", where N is for a
 * part of the path that is a number. Nothing is left of a query's values, of a
 * word in it that has no "=", or of the path from a ";" on. An IPv6 address
 * becomes its /64. */
void aka_top_name(struct aka_top_names *names, struct aka_word method,
                  struct aka_word host, struct aka_word target,
                  const char *address);

/* A worker's note of its request. NULL if there is no room, which the other
 * functions allow for. */
struct aka_running *aka_top_begin(const struct aka_state *state, int32_t pid,
                                  const struct aka_top_names *names,
                                  aka_us now_us);

/* Whether it is reading from its client or writing to it. */
void aka_top_set_on_client(struct aka_running *running, bool is_on_client);

void aka_top_end(const struct aka_state *state, struct aka_running *running,
                 const struct aka_top_names *names, aka_us now_us);

/* Drops the notes of processes that have died. */
void aka_top_sweep(const struct aka_state *state, bool (*is_alive)(int32_t));

/* Notes the size of a process on the request that it runs, if any. */
void aka_top_set_size(const struct aka_state *state, int32_t pid,
                      uint64_t bytes);

/* What follows is a private copy, with every value bounded. */
struct aka_top_row {
    uint64_t key; /* a digest of the name */
    char name[AKA_TEXT_SIZE];

    uint32_t running;
    uint32_t on_client; /* of those */
    uint32_t waiting;
    aka_us running_us; /* the sum of their ages */
    aka_us oldest_us;  /* of those that run or wait */
    uint64_t running_bytes;

    /* Of the requests that have ended in the last minutes. */
    uint64_t ended;
    aka_us ended_us;
    uint64_t peak_bytes;
    aka_us latest_us; /* what one takes now */
    aka_us usual_us;  /* and what it takes when there is no shortage */
};

#define AKA_TOP_ROWS 32U

/* The heaviest of all that were added: by the requests that run or wait, if
 * more than one, and then by worker time. One that is light may have been
 * dropped and come back, and so be counted short. */
struct aka_top_list {
    uint32_t count;
    struct aka_top_row rows[AKA_TOP_ROWS];
};

void aka_top_add(struct aka_top_list *list, const struct aka_top_row *row);
void aka_top_add_waiting(struct aka_top_list *list, const char *name,
                         uint32_t count, aka_us oldest_us);
void aka_top_sort(struct aka_top_list *list);

struct aka_top {
    aka_us window_us;       /* how long "the last minutes" are */
    struct aka_top_row all; /* the sum over every route, listed or not */
    struct aka_top_list lists[AKA_TOP_KINDS]; /* sorted */
};

/* It writes nothing to the state. */
void aka_top_read(const struct aka_state *state, struct aka_top *top,
                  aka_us now_us);

#endif
