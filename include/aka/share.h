/* SPDX-License-Identifier: Apache-2.0 */
/* The decisions of a prefork child that keeps several connections. It serves
 * one request at a time, so they are all about who waits behind whom:
 *
 * 1. It has at most one connection that it may not close, its owner.
 * 2. While it has one, it starts another's request only if that is quick.
 * 3. When a request turns out slow, it lets the other connections go.
 * 4. So nobody waits over half a second, and no request runs twice. */
#ifndef AKA_SHARE_H
#define AKA_SHARE_H

#include "aka/idle.h"
#include "aka/words.h"

/* The longest that a request is kept waiting. The rest of the half second is
 * for a machine that is slow to schedule the close. */
#define AKA_SHARE_WAIT_MAX_US (400 * AKA_MS)

/* The most connections that a child keeps. */
#define AKA_SHARE_HELD_MAX 256U

/* From when a connection that waits in `set` can do without its worker, or
 * AKA_NEVER. */
aka_us aka_share_from_us(const struct aka_idle_set *set,
                         const struct aka_connection *connection);

/* The requests to expect from a child's connections, in the same units as
 * another child's. The child with the fewest takes the next newcomer. */
uint32_t aka_share_load(const struct aka_idle_set *set, aka_us now_us);

/* Whether newcomers have waited so long that a child should accept one as soon
 * as no request is waiting, without having to be picked. */
bool aka_share_is_backed_up(const struct aka_group *group, aka_us now_us);

/* Teaches the group how long a request took. */
void aka_share_note_request(const struct aka_group *group, aka_us duration_us);

/* What keeps a child from serving its other connections. */
enum aka_obstacle {
    AKA_BEHIND_REQUEST,  /* which is running */
    AKA_BEHIND_NEWCOMER, /* an owner that has yet to send its first */
    AKA_BEHIND_PROTECTED /* an owner that may stay idle for seconds */
};

/* When to close a member of the set, if the obstacle lasts. `asked_us` is when
 * its request came, or AKA_NEVER if it has none. */
aka_us aka_share_let_go_us(const struct aka_connection *connection,
                           aka_us asked_us, enum aka_obstacle obstacle,
                           aka_us since_us);

/* Counts a request that is served, or closed unserved, after waiting. */
void aka_share_count_wait(const struct aka_connection *connection,
                          aka_us asked_us, bool is_resent, aka_us now_us);

/* A request has two keys. One is of its host and its whole target, and the
 * other of its file and its handler. The second function takes the first from a
 * head. That is 0, which is never quick, for all but a whole GET or HEAD with
 * no credentials and no body. */
uint64_t aka_quick_key(struct aka_word first, struct aka_word second);
uint64_t aka_quick_key_of_head(const char *head, size_t length);

/* Whether such a request has lately proved quick, in any child. It is only a
 * guess. `is_small_file`: httpd itself sent a file that fit the send buffer. */
void aka_quick_learn(const struct aka_group *group, uint64_t key,
                     bool is_small_file, aka_us duration_us);
bool aka_quick_is(const struct aka_group *group, uint64_t key);

#endif
