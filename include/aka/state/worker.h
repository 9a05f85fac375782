/* SPDX-License-Identifier: Apache-2.0 */
/* A worker's record in the shared state: what it is doing, and for which
 * request. Connections themselves stay private to their process.
 *
 * A record names its process, so that what a dead one leaves can be swept. */
#ifndef AKA_WORKER_H
#define AKA_WORKER_H

#include "aka/state/state.h"

/* One process's view of the workers that serve its listeners. There is one
 * group, unless ListenCoresBucketsRatio gives children different listeners.
 * Only the core looks inside. */
struct aka_group {
    const struct aka_state *state;
    struct aka_group_head *head;
    struct aka_worker_record *records;
    uint32_t capacity; /* the most workers that it can have; 0 if not known */
    uint64_t claim;    /* this process's mark on its records */
};

/* `key` is the same in all processes that have the same listeners. */
struct aka_group aka_group_join(const struct aka_state *state, uint64_t key,
                                uint32_t capacity, int32_t pid, aka_us now_us);

enum aka_worker_state {
    AKA_WORKER_SERVING,
    AKA_WORKER_HANDSHAKE,
    AKA_WORKER_SILENT, /* its connection has sent no byte of a request */
    AKA_WORKER_IDLE,
    AKA_WORKER_IDLE_HTTP2, /* its connection has no stream under way */
    AKA_WORKER_CLOSING,
    AKA_WORKER_FREE, /* a prefork child that is ready to accept */
    AKA_WORKER_STATES
};

/* The handle on a record. All zeroes has none, and so may one that was taken,
 * if the state is full or damaged. Every function allows for that. */
struct aka_worker {
    const struct aka_group *group;
    struct aka_worker_record *record;
};

/* A prefork child keeps its record for life. A thread has one while it has a
 * connection. Taking does nothing if the handle's record is still its own. */
void aka_worker_take(struct aka_worker *worker, const struct aka_group *group,
                     enum aka_worker_state state);

/* For a request whose thread has no record, as on event and under mod_http2.
 * It counts as no worker, and half of the records are never borrowed. */
void aka_worker_borrow(struct aka_worker *worker,
                       const struct aka_group *group);
void aka_worker_release(struct aka_worker *worker);

void aka_worker_set_state(const struct aka_worker *worker,
                          enum aka_worker_state state);

/* Shows that its connection, idle since then, is past the learned timeout. A
 * time of 0 takes that back, as does any change of state. */
void aka_worker_set_reclaimable(const struct aka_worker *worker,
                                aka_us idle_since_us);

/* For a record that stands for a process: its threads that are serving, the
 * connections that it has accepted but given to no thread yet, and whether it
 * could accept many more. */
void aka_worker_set_threads(const struct aka_worker *worker, uint32_t count);
void aka_worker_set_queued(const struct aka_worker *worker, uint32_t count);
void aka_worker_set_room(const struct aka_worker *worker, bool has_room);

#endif
