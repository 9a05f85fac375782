/* SPDX-License-Identifier: Apache-2.0 */
/* A prefork child that keeps several connections. aka/share.h has the rules.
 *
 * A connection that has the child's worker is its owner, and runs httpd's own
 * loop of requests. When a browser's is idle and the worker is wanted, its read
 * is made to fail, which unwinds that loop, and the child holds it. When it
 * speaks, the process_connection hooks run again, as under the event MPM. While
 * an owner waits for its client, held connections are served as its guests. */
#ifndef AKA_PREFORK_SHARE_H
#define AKA_PREFORK_SHARE_H

#include "connection.h"

#include "aka/share.h"

/* share.c: who is served next. These do nothing where sharing is off. */
void aka_share_start(apr_pool_t *pchild);

/* The result of our process_connection hook, for a new connection. For one of
 * the MPM's, it returns only when the child has no connection left. */
int aka_share_process(struct aka_conn *conn);
bool aka_share_is_running(void);

/* Stands in for aka_wait_poll() on one connection, which need not be waiting
 * for a request. After AKA_WAKE_SHARE it is held: make its read fail. */
enum aka_wake aka_share_wait(struct aka_conn *conn, aka_us until_us);

enum aka_room aka_share_room(const struct aka_conn *conn);
bool aka_share_is_guest(const struct aka_conn *conn);

/* For the child of a fork. */
void aka_share_disown(void);

/* held.c: the held connections, and the thread that lets them go while the
 * child is busy. The set is the child's own between the first two calls. */
void aka_held_enter(void);
void aka_held_leave(void);

/* Makes what holding needs, the first time. Returns 0 or an errno value. */
int aka_held_equip(apr_pool_t *pchild);

/* It has the owner too, while that waits for a request. */
struct aka_idle_set *aka_held_set(void);

/* Not counting the owner. */
uint32_t aka_held_count(void);
void aka_held_set_owner(const struct aka_conn *owner);

/* Readable when aka_held_collect() has something to do. */
int aka_held_fd(void);

/* Takes a member of the set off its worker. */
void aka_held_add(struct aka_conn *conn);

/* Finds the requests that have come, and closes after clients that have left.
 * `quiet_us` is a time before which none is known to have come, or 0. */
void aka_held_collect(aka_us quiet_us);

/* The connection whose request is next, or NULL. Quick ones go first. */
struct aka_conn *aka_held_next(bool must_be_quick);

/* Takes that one out of the set, to be served. */
void aka_held_take(struct aka_conn *conn);

/* Closes those that may wait no longer, and returns when to call again. */
aka_us aka_held_let_go(enum aka_obstacle obstacle, aka_us now_us);

/* Deals with the one that aka_wait_poll() has ended. */
void aka_held_end(const struct aka_wait *wait, enum aka_wake wake);

/* Closes any connection of the child, and frees it. */
void aka_held_close(struct aka_conn *conn, bool is_hurried);

void aka_held_disown(void);

/* accept.c: connections that the child accepts itself. */
int aka_accept_equip(void);

/* Makes one like `model`, which is the MPM's. It never blocks for more than a
 * moment, and returns APR_EAGAIN if there was none to be had. */
apr_status_t aka_accept(conn_rec **c, const conn_rec *model,
                        apr_pool_t *pchild);

/* Frees such a connection, or else keeps the MPM from closing its own again. */
void aka_accept_release(conn_rec *c, apr_socket_t *socket);

/* guest.c: which requests are quick. */
void aka_guest_register(void);

#endif
