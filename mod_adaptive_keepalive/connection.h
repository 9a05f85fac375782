/* A client's connection, and the files that take part in its life. */
#ifndef AKA_CONNECTION_H
#define AKA_CONNECTION_H

#include "module.h"

#include <sys/queue.h>

#include <apr_portable.h>

#include "aka/os/clock.h"
#include "aka/os/wait.h"
#include "aka/tls.h"

/* Where the event MPM's reaper keeps a suspended connection. */
enum aka_list {
    AKA_LIST_NONE,
    AKA_LIST_TIMERS,
    AKA_LIST_RIPE
};

/* It belongs to the thread that is serving the connection, or while the event
 * MPM has it suspended, to whoever holds the reaper's lock. */
struct aka_connection {
    struct aka_host *host;
    struct aka_tenancy tenancy;
    apr_socket_t *socket;
    int fd;
    struct aka_tls tls;
    aka_us opened_us;

    /* The current request. */
    unsigned traits;
    bool body_unread;
    bool answered;    /* the tenancy has a plan for it */
    bool well_formed; /* the client has no reason to be still sending */

    /* The wait for the next. */
    bool armed;       /* the next blocking read is for a request line */
    bool after_blank; /* and follows an empty line */
    bool ended_idle;  /* the wait ended with nothing in flight either way */
    aka_us woke_us;

    /* The event MPM only. */
    TAILQ_ENTRY(aka_connection) link;
    aka_us due_us;
    enum aka_list list;
    bool handed_over; /* the reaper may know of it */
    bool reaped;      /* shut for reading: it must never be read again */
    bool counted;     /* among the child's connections */
    bool working;     /* it has a thread */
};

/* NULL for backend connections, HTTP/2 streams, and while the module is off. */
static inline struct aka_connection *aka_connection_of(const conn_rec *c)
{
    return ap_get_module_config(c->conn_config, &adaptive_keepalive_module);
}

/* connection.c: its start and its end. */
void aka_connection_register(void);
void aka_linger_start(apr_pool_t *pchild, uint32_t threads);

/* Periodic upkeep, which costs next to nothing unless it is due. */
void aka_connection_tick(const conn_rec *c, struct aka_connection *conn,
                         aka_us now_us);

/* Ends the wait of a connection that is being closed early, and logs it. */
void aka_connection_cut(const conn_rec *c, struct aka_connection *conn,
                        aka_us now_us);

/* input.c: the wait for the next request. */
void aka_input_register(void);
void aka_input_attach(conn_rec *c, struct aka_connection *conn);

/* Whether no part of a next request has been read from the socket. */
bool aka_input_is_empty(const conn_rec *c, const struct aka_connection *conn);

/* response.c: the plan for a connection, made as each response starts. */
void aka_response_register(void);

/* promise.c: the Keep-Alive header of a response whose plan is not stock. */
void aka_promise_register(void);
void aka_promise_attach(request_rec *r, struct aka_tenancy *tenancy);

/* event.c: the event MPM's hooks. The last two do nothing under other MPMs. */
void aka_event_register(void);
void aka_event_open(struct aka_connection *conn);
void aka_event_close(struct aka_connection *conn);

/* headroom.c: how near a child of the event MPM is to its limit. */
void aka_headroom_start(apr_pool_t *pchild, struct aka_host *host,
                        uint32_t threads);
void aka_headroom_count(struct aka_connection *conn, bool is_open);
void aka_headroom_count_thread(struct aka_connection *conn, bool has_thread);

/* The connections that it should shed, and the threads that may do so. */
uint32_t aka_headroom_excess(void);
uint32_t aka_headroom_spare_threads(void);

/* reaper.c: one thread in each child of the event MPM. */
bool aka_reaper_start(apr_pool_t *pchild, server_rec *s);
bool aka_reaper_is_running(void);

/* Reclaims what the child needs, and says whether that was enough. */
enum aka_room aka_reaper_room(struct aka_connection *conn);

/* The second returns true if the reaper has ended it in between. */
void aka_reaper_give(struct aka_connection *conn);
bool aka_reaper_take_back(struct aka_connection *conn);

#endif
