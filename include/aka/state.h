/* The state that a server's processes share: a header, the learners, then the
 * pools. It holds no pointer and no lock. Any child may have written anything
 * to it, so sizes are checked once and then kept in a private view. */
#ifndef AKA_STATE_H
#define AKA_STATE_H

#include "aka/learner.h"
#include "aka/pool.h"

#define AKA_MAGIC UINT64_C(0x4554415453414b41) /* "AKASTATE" */

/* Raise it with any change to a shared struct or to the counter table. */
#define AKA_LAYOUT 1U

#define AKA_HISTORY_STEP_US (2 * AKA_SECOND)

enum aka_host_kind {
    AKA_HOST_MODULE,
    AKA_HOST_SHIM
};

enum aka_model {
    AKA_MODEL_UNKNOWN,
    AKA_MODEL_BLOCKING, /* prefork and worker: a worker per connection */
    AKA_MODEL_EVENT,
    AKA_MODEL_HTTP1 /* some other server, under the shim */
};

/* Why a host that has made its state does nothing. */
enum aka_inactive {
    AKA_ACTIVE,
    AKA_INACTIVE_SETTINGS,   /* a variable was refused */
    AKA_INACTIVE_EVENT_MPM,  /* httpd with the event MPM */
    AKA_INACTIVE_EVENT_LOOP, /* another server that holds no worker idle */
    AKA_INACTIVE_MODULE,     /* the module is loaded too, and does the work */
    AKA_INACTIVE_UNLOADED,   /* the module was dropped at a restart */
    AKA_INACTIVE_NO_WAIT     /* no keep-alive wait has been recognised yet */
};

struct aka_shape {
    uint32_t learners;
    uint32_t pools;
    uint32_t slots; /* in each pool */
};

/* Point `step % AKA_HISTORY_POINTS` describes the moment `step *
 * AKA_HISTORY_STEP_US`. A server with no traffic writes no points. */
struct aka_history_point {
    _Atomic uint32_t step;
    _Atomic uint32_t occupied;
    _Atomic uint32_t idle;
};

/* The magic number and the layout version keep their places for ever. */
struct aka_header {
    uint64_t magic;
    uint32_t layout;
    struct aka_shape shape;
    uint64_t id; /* random: tells one server's state from another's */
    aka_us created_us;
    _Atomic uint32_t host;
    _Atomic uint32_t model;
    _Atomic uint32_t inactive;
    _Atomic uint32_t listening; /* 0 in a process that is no server */
    _Atomic uint32_t capacity;  /* workers; 0 if not known */
    _Atomic aka_us warned_us;
    struct aka_history_point history[AKA_HISTORY_POINTS];
};

/* A process's own view. Learner 0 is the main server's. */
struct aka_state {
    struct aka_header *header;
    struct aka_learner *learners;
    char *pools;
    struct aka_shape shape;
    uint64_t id;
};

enum aka_state_check {
    AKA_STATE_OK,
    AKA_STATE_FOREIGN,      /* not ours at all */
    AKA_STATE_OTHER_LAYOUT, /* header->layout is not AKA_LAYOUT */
    AKA_STATE_DAMAGED
};

/* Returns 0 for a shape that is empty or too large. */
size_t aka_state_bytes(struct aka_shape shape);

/* `memory` is aka_state_bytes() of zeroes, aligned to 64 bytes. */
void aka_state_init(struct aka_state *state, void *memory,
                    struct aka_shape shape, uint64_t id, aka_us now_us);

/* Makes a view of existing state. It writes nothing to `memory`. */
enum aka_state_check aka_state_attach(struct aka_state *state, void *memory,
                                      size_t bytes);

struct aka_pool aka_state_pool(const struct aka_state *state, uint32_t index);

/* The pool for the listeners that `key` names. */
struct aka_pool aka_state_join(const struct aka_state *state, uint64_t key);

/* Adds a point to the history, if the current step has none. */
void aka_state_chronicle(const struct aka_state *state, aka_us now_us);

#endif
