/* SPDX-License-Identifier: Apache-2.0 */
/* The connection behind each descriptor of this process.
 *
 * One caller at a time holds a connection. Another thread or a signal handler
 * that meets it held does not wait: it leaves a mark, and the holder then
 * gives the connection up. */
#ifndef AKA_FDS_H
#define AKA_FDS_H

#include "shim.h"

/* Both return the connection held, or NULL. A new one is all zeroes. */
struct aka_conn *aka_fd_track(int fd);
struct aka_conn *aka_fd_hold(int fd);

void aka_fd_release(struct aka_conn *conn);

/* Whether it is a connection. The answer may be out of date at once. */
bool aka_fd_is_tracked(int fd);

/* Whether someone else has used or closed the descriptor. */
bool aka_fd_was_disturbed(const struct aka_conn *conn);

/* Call before the descriptors are closed, while nobody can reuse them. */
void aka_fd_forget(unsigned first, unsigned last);

/* For the child of a fork: the connections stay the parent's. */
void aka_fd_disown_all(void);

#endif
