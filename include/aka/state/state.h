/* SPDX-License-Identifier: Apache-2.0 */
/* The state that a server's processes share. It holds no pointer and no lock.
 * Any child may have written anything to it, so sizes are checked once and
 * then kept in a private view. */
#ifndef AKA_STATE_H
#define AKA_STATE_H

#include "aka/state/counters.h"
#include "aka/config/settings.h"

/* Raise it with any change to a shared struct or to the counter table. */
#define AKA_LAYOUT 5U

enum aka_variant {
    AKA_VARIANT_MODULE,
    AKA_VARIANT_SHIM
};

enum aka_model {
    AKA_MODEL_UNKNOWN,
    AKA_MODEL_PREFORK,
    AKA_MODEL_WORKER,
    AKA_MODEL_EVENT,
    AKA_MODEL_HTTP1 /* some other server, under the shim */
};

/* Why a module or shim that has made its state does nothing. */
enum aka_inactive {
    AKA_ACTIVE,
    AKA_INACTIVE_SETTINGS,   /* a variable was refused */
    AKA_INACTIVE_EVENT_MPM,  /* httpd with the event MPM */
    AKA_INACTIVE_EVENT_LOOP, /* another server that holds no worker idle */
    AKA_INACTIVE_MODULE,     /* the module is loaded too, and does the work */
    AKA_INACTIVE_UNLOADED,   /* the module was dropped at a restart */
    AKA_INACTIVE_FORKS,      /* the shim, where mpm_itk forks for each client */
    AKA_INACTIVE_NO_WAIT     /* no keep-alive wait has been recognised yet */
};

struct aka_shape {
    uint32_t vhosts;
    uint32_t groups;
    uint32_t records; /* in each group */
};

/* A process's own view. Only the core looks inside. */
struct aka_state {
    struct aka_header *header;
    struct aka_vhost *vhosts;
    struct aka_learned *learned;
    char *groups;
    struct aka_shape shape;
};

enum aka_state_check {
    AKA_STATE_OK,
    AKA_STATE_FOREIGN,      /* not ours at all */
    AKA_STATE_OTHER_LAYOUT, /* see aka_state_layout() */
    AKA_STATE_DAMAGED
};

/* Returns 0 for a shape that is empty or too large. */
size_t aka_state_bytes(struct aka_shape shape);

/* `memory` is aka_state_bytes() of zeroes, aligned to 64 bytes. */
void aka_state_init(struct aka_state *state, void *memory,
                    struct aka_shape shape, aka_us now_us);

/* Makes a view of existing state. It writes nothing to `memory`. */
enum aka_state_check aka_state_attach(struct aka_state *state, void *memory,
                                      size_t bytes);
uint32_t aka_state_layout(const void *memory);

/* False for a view that is all zeroes. */
bool aka_state_exists(const struct aka_state *state);
bool aka_state_fits(const struct aka_state *state, struct aka_shape need);
uint32_t aka_state_vhost_room(const struct aka_state *state);

/* Tells the records of the last configuration's children from new ones. */
void aka_state_next_generation(const struct aka_state *state);

/* What reports tell of the server. `capacity` is in workers, or 0. */
void aka_state_describe(const struct aka_state *state, enum aka_variant variant,
                        enum aka_model model, uint32_t capacity);
void aka_state_set_inactive(const struct aka_state *state,
                            enum aka_inactive reason);
enum aka_inactive aka_state_inactive(const struct aka_state *state);

/* Not set in a process that has loaded the shim but is no server. */
void aka_state_set_listening(const struct aka_state *state);
bool aka_state_is_listening(const struct aka_state *state);

#define AKA_NAME_SIZE 128U

/* The main server, or a virtual host. */
struct aka_vhost_entry {
    const char *name;
    const struct aka_settings *settings; /* NULL unless it learns apart */
    aka_us ceiling_us;
    uint32_t *index; /* receives its place in the state */
};

/* Gives each entry the place that its name had before, or else a fresh one.
 * The first is the main server, whose place is 0. The state must have room
 * for `count`, and `taken` is as many false values as it has room for. */
void aka_state_place_vhosts(const struct aka_state *state,
                            const struct aka_vhost_entry *entries,
                            uint32_t count, bool *taken);

void aka_state_add_usage(const struct aka_state *state, uint32_t vhost,
                         enum aka_usage_counter usage, uint64_t amount);

/* Carries what was learned over to a new state with at least as much room. */
void aka_state_copy_vhosts(const struct aka_state *to,
                           const struct aka_state *from);

/* For the shim, which has only a main server and finds its timeout out. */
aka_us aka_state_ceiling_us(const struct aka_state *state);
void aka_state_set_ceiling(const struct aka_state *state, aka_us ceiling_us);

#endif
