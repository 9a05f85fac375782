/* SPDX-License-Identifier: Apache-2.0 */
/* One client connection, and every decision about it. The module or the shim
 * reports what happens to it, and acts on the answers. It is private to the
 * thread that serves it. Its usual course is:
 *
 *     ACCEPTED -> HANDSHAKE -> SILENT -> READING -> RESPONDING -> IDLE
 *                                           ^                      |
 *                                           +----------------------+
 *
 * It can leave for CLOSING, ENDED or LEFT_ALONE from any of those. Its ceiling
 * is the server's own timeout, such as KeepAliveTimeout. */
#ifndef AKA_CONNECTION_H
#define AKA_CONNECTION_H

#include "aka/heap.h"
#include "aka/policy/client.h"
#include "aka/state/worker.h"

enum aka_connection_state {
    AKA_ACCEPTED,
    AKA_HANDSHAKE,
    AKA_SILENT,     /* waited for, and has sent no byte of a request */
    AKA_READING,    /* a request has begun */
    AKA_RESPONDING, /* its response has, and there is a plan for afterwards */
    AKA_IDLE,
    AKA_CLOSING,   /* with bytes perhaps in flight, so it needs a linger */
    AKA_ENDED,     /* closing, with nothing in flight either way */
    AKA_LEFT_ALONE /* stock behaviour from here on */
};

/* What becomes of a connection after a response. */
enum aka_plan {
    AKA_PLAN_STOCK,     /* it keeps the stock timeout */
    AKA_PLAN_EXPIRE,    /* it is closed at the timeout */
    AKA_PLAN_ON_DEMAND, /* it is reclaimed if need be */
    AKA_PLAN_ANNOUNCE   /* the response says Connection: close */
};

/* Where the connection would wait, which decides if a close is announced. */
enum aka_place {
    AKA_PLACE_WORKER, /* on a worker of its own */
    AKA_PLACE_FULL,   /* in an event child that can take no more */
    AKA_PLACE_ANY,    /* where it is in nobody's way, or cannot be announced */
    AKA_PLACE_GATEWAY /* it is counted and learned from, and gets no plan */
};

/* How a wait for a request ended. */
enum aka_ending {
    AKA_END_REQUEST,
    AKA_END_CLIENT,  /* closed */
    AKA_END_TIMEOUT, /* or any other rule of the server's own */
    AKA_END_EARLY    /* we closed it */
};

/* A response that is about to be sent, or for the shim, just was. */
struct aka_response {
    const struct aka_settings *settings;
    uint32_t vhost;
    unsigned traits;
    aka_us ceiling_us;
    bool keeps_alive; /* the server itself would keep the connection */
    enum aka_place place;
};

/* Declared here so that it can be embedded. Only the core looks inside. */
struct aka_connection {
    const struct aka_group *group;
    const struct aka_worker *worker; /* NULL while it has none */
    int fd;
    enum aka_connection_state state;
    struct aka_address peer;
    aka_us opened_us;
    aka_us setup_us; /* until its first request was read */

    /* Set as it opens, and by each response. */
    const struct aka_settings *settings;
    uint32_t vhost;
    unsigned traits;
    enum aka_client client;
    enum aka_plan plan;
    aka_us timeout_us; /* the idle time that it is guaranteed */
    aka_us extra_us;   /* added to that for a few, to see longer gaps */
    aka_us ceiling_us;
    aka_us answered_us; /* its first response */
    aka_us gaps_us;     /* the sum of the waits between responses */
    uint32_t responses; /* stops at its maximum */
    bool was_protected;
    bool is_in_gateway;

    /* The wait, while it is silent or idle. */
    aka_us started_us;
    aka_us idle_since_us; /* later, if the response was still on its way */

    /* For the idle set that it is in; see aka/runtime/idle.h. */
    struct aka_heap_node node;
    struct aka_heap_node **heap; /* NULL while it is in none */
};

/* The settings and the vhost are those of the address that it came to. `peer`
 * may be NULL. */
void aka_connection_open(struct aka_connection *connection,
                         const struct aka_group *group, int fd,
                         const struct sockaddr *peer,
                         const struct aka_settings *settings, uint32_t vhost);

/* The address that it came to, which tells a peer on this host. */
void aka_connection_set_local(struct aka_connection *connection,
                              const struct sockaddr *local);

/* Notes that it has left the listen queue for a worker. */
void aka_connection_admit(struct aka_connection *connection, aka_us now_us);

/* The worker whose record shows its state from now on, or NULL. */
void aka_connection_bind(struct aka_connection *connection,
                         const struct aka_worker *worker);

/* For the states that no call below leads to. */
void aka_connection_enter(struct aka_connection *connection,
                          enum aka_connection_state state);

/* The head of its first request has been read. */
void aka_connection_set_up(struct aka_connection *connection, aka_us now_us);

enum aka_plan aka_connection_respond(struct aka_connection *connection,
                                     const struct aka_response *response,
                                     aka_us now_us);

/* Starts a wait: it is idle, or before its first response, silent. */
void aka_connection_wait(struct aka_connection *connection, aka_us now_us);

/* Notes that the response was still being delivered at `busy_us`. */
void aka_connection_postpone(struct aka_connection *connection, aka_us busy_us);

/* Ends the wait, if one is under way. It is then reading or closing. */
void aka_connection_settle(struct aka_connection *connection,
                           enum aka_ending ending, aka_us now_us);

/* Adds to a counter of its virtual host. */
void aka_connection_count(const struct aka_connection *connection,
                          enum aka_counter counter, uint64_t amount);

/* When the plan next calls for action, or AKA_NEVER. */
aka_us aka_connection_due_us(const struct aka_connection *connection);

/* Whether we may change how it is closed, and whether that is worth it. */
bool aka_connection_is_ours(const struct aka_connection *connection);
bool aka_connection_should_leave(const struct aka_connection *connection,
                                 aka_us now_us);

/* The timeout that its Keep-Alive header may name: AKA_NEVER for the server's
 * own, and 0 if the header is to be left out. */
aka_us aka_connection_advertised_us(const struct aka_connection *connection,
                                    aka_us now_us);

static inline enum aka_connection_state
aka_connection_state(const struct aka_connection *connection)
{
    return connection->state;
}

static inline bool
aka_connection_is_waiting(const struct aka_connection *connection)
{
    return connection->state == AKA_IDLE || connection->state == AKA_SILENT;
}

static inline bool
aka_connection_is_off(const struct aka_connection *connection)
{
    return connection->settings->mode == AKA_MODE_OFF;
}

static inline bool
aka_connection_has_responded(const struct aka_connection *connection)
{
    return connection->responses > 0;
}

static inline int aka_connection_fd(const struct aka_connection *connection)
{
    return connection->fd;
}

static inline enum aka_client
aka_connection_client(const struct aka_connection *connection)
{
    return connection->client;
}

static inline enum aka_plan
aka_connection_plan(const struct aka_connection *connection)
{
    return connection->plan;
}

/* The least time for which it is kept after its last response, or 0. */
static inline aka_us
aka_connection_guaranteed_us(const struct aka_connection *connection)
{
    return connection->timeout_us;
}

/* Of the wait under way, or the last one. */
static inline aka_us
aka_connection_started_us(const struct aka_connection *connection)
{
    return connection->started_us;
}

#endif
