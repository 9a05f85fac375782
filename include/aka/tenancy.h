/* One connection's stay with a worker, and every decision about it. A host
 * reports what happens, in this order, and acts on the answers:
 *
 *     open, occupy, { respond, idle, settle }..., vacate
 *
 * A tenancy is private to the thread that serves the connection. */
#ifndef AKA_TENANCY_H
#define AKA_TENANCY_H

#include "aka/client.h"
#include "aka/state.h"

/* What becomes of a connection after a response. */
enum aka_plan {
    AKA_PLAN_STOCK,     /* it keeps the stock timeout */
    AKA_PLAN_EXPIRE,    /* it is closed at the timeout */
    AKA_PLAN_ON_DEMAND, /* past the timeout, it is closed if need be */
    AKA_PLAN_ANNOUNCE   /* the response says Connection: close */
};

/* Where the room for an idle connection is decided. */
enum aka_room {
    AKA_ROOM_BY_POOL, /* it holds a worker, and a close can be announced */
    AKA_ROOM_ENOUGH,  /* announce nothing */
    AKA_ROOM_NONE     /* announce a close unless it can be reclaimed later */
};

/* A response that is about to be sent, or for the shim, just was. */
struct aka_response {
    const struct aka_settings *settings;
    uint32_t learner;
    unsigned traits;
    aka_us ceiling_us;
    bool keeps_alive; /* the server itself would keep the connection */
    enum aka_room room;
};

struct aka_tenancy {
    const struct aka_state *state;
    struct aka_pool pool;
    uint32_t capacity;
    uint32_t slot;
    struct aka_address peer;

    /* Set by each response. */
    const struct aka_settings *settings;
    struct aka_learner *learner;
    unsigned traits;
    enum aka_client client;
    enum aka_plan plan;
    aka_us timeout_us; /* the idle time that it is sure to get */
    aka_us ceiling_us;

    aka_us started_us;    /* of the wait; 0 if none is under way */
    aka_us idle_since_us; /* later, if the response was still on its way */
    uint32_t say_used;
    bool was_protected;
};

/* `capacity` is the pool's, or 0 if not known. `peer` may be NULL. */
void aka_tenancy_open(struct aka_tenancy *tenancy,
                      const struct aka_state *state, struct aka_pool pool,
                      uint32_t capacity, const struct sockaddr *peer);

/* Takes a worker's slot. Without one, nothing is reclaimed from the pool. */
void aka_tenancy_occupy(struct aka_tenancy *tenancy, int32_t pid);
void aka_tenancy_vacate(struct aka_tenancy *tenancy);

enum aka_plan aka_tenancy_respond(struct aka_tenancy *tenancy,
                                  const struct aka_response *response);

/* Starts a wait. */
void aka_tenancy_idle(struct aka_tenancy *tenancy, aka_us now_us);

/* Notes that the response was still being delivered at `busy_us`. */
void aka_tenancy_postpone(struct aka_tenancy *tenancy, aka_us busy_us);

/* When the plan next calls for action, or AKA_NEVER. */
aka_us aka_tenancy_due_us(const struct aka_tenancy *tenancy);

/* Ends the wait, if one is under way. `early`: it was we who cut it. */
void aka_tenancy_settle(struct aka_tenancy *tenancy, enum aka_outcome outcome,
                        bool early, aka_us now_us);

/* Orders the connections that could be reclaimed: the lowest goes first. */
uint64_t aka_keep_rank(const struct aka_learner *learner, aka_us idle_us);

/* Takes the ripe slot least likely to be reused out of the ripe set, and
 * returns it. Returns AKA_NO_SLOT if none is ripe, or it has just left. */
uint32_t aka_pick_victim(const struct aka_state *state,
                         const struct aka_pool *pool, aka_us now_us);

#endif
