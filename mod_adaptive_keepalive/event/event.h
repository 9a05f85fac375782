/* SPDX-License-Identifier: Apache-2.0 */
/* The event MPM, where an idle connection has no thread. */
#ifndef AKA_EVENT_H
#define AKA_EVENT_H

#include "direct/mpm.h"

/* hooks.c: follows a connection on and off the MPM's threads. */
void aka_event_register(void);
extern const struct aka_mpm_ops aka_event_ops;

/* limit.c: how near the child is to its limit on connections. */
void aka_limit_start(void);
void aka_limit_count(struct aka_direct *conn, bool is_open);
void aka_limit_count_thread(struct aka_direct *conn, bool has_thread);

/* Updates the child's record. It is called once a second, because no hook tells
 * a child that it is stopping. */
void aka_limit_renew(void);

/* Whether it has to shed connections, and the threads that may do so. */
bool aka_limit_must_shed(void);
uint32_t aka_limit_spare_threads(void);

/* reaper.c: one thread in each child. */
bool aka_reaper_start(apr_pool_t *pchild, server_rec *s);

/* Reclaims what the child needs, and says whether that was enough. */
enum aka_place aka_reaper_place(void);

/* A connection that the reaper has ended in between is AKA_ENDED. */
void aka_reaper_give(struct aka_direct *conn);
void aka_reaper_take_back(struct aka_direct *conn);

#endif
