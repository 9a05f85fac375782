/* SPDX-License-Identifier: Apache-2.0 */
/* Notes of requests, from which the top lists are made: one for each request
 * that runs, and samples of those that wait and of those that have ended. Only
 * reports depend on them. */
#ifndef AKA_NOTES_H
#define AKA_NOTES_H

#include "aka/queue/class.h"
#include "aka/state/worker.h"

#define AKA_NOTE_SIZE 200U

/* A gateway notes at most this many of the requests that wait in it. */
#define AKA_WAITING_NOTES 128U

enum aka_note_flag {
    AKA_NOTE_ON_CLIENT = 1 << 0,  /* its worker waits for its client */
    AKA_NOTE_ON_BACKEND = 1 << 1, /* mod_proxy handles it */
    AKA_NOTE_VIA_PROXY = 1 << 2   /* its address seems to be a proxy's */
};

struct aka_note {
    aka_us stamp_us; /* when it arrived, began to run, or ended */
    aka_us took_us;  /* by all that it stands for, if it has ended */
    struct aka_address client;
    uint32_t count; /* of the requests that it stands for */
    uint32_t flags;
    uint32_t memory_kb;
    int32_t pid;

    /* "GET example.org/shop/7?sort=&page=", in printable ASCII. Nothing is left
     * of a query's values, or of the path from a ";" on. */
    char text[AKA_NOTE_SIZE];
};

void aka_note_init(struct aka_note *note, const struct aka_request *request,
                   aka_us stamp_us);

/* A request that runs is shown in its worker's record. The caller keeps the
 * note until the end, which uses it up. */
void aka_note_begin(const struct aka_worker *worker,
                    const struct aka_note *note);
void aka_note_set_flags(const struct aka_worker *worker, struct aka_note *note,
                        uint32_t flags);
void aka_note_end(const struct aka_state *state,
                  const struct aka_worker *worker, struct aka_note *note,
                  aka_us now_us);

/* Notes the size of a process on the request that it runs, if any. */
void aka_notes_set_size(const struct aka_state *state, int32_t pid,
                        uint64_t bytes);

#endif
