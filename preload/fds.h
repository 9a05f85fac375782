/* SPDX-License-Identifier: Apache-2.0 */
/* The connection behind each descriptor of this process.
 *
 * A caller locks a connection while it works on it. Another thread or a signal
 * handler that finds it locked does not wait: it leaves a mark, and the lock's
 * owner then leaves the connection to the server. */
#ifndef AKA_FDS_H
#define AKA_FDS_H

#include "shim.h"

/* Both return the connection locked, or NULL. A new one is all zeroes. */
struct aka_shim_conn *aka_fd_track(int fd);
struct aka_shim_conn *aka_fd_lock(int fd);

void aka_fd_unlock(struct aka_shim_conn *conn);

/* Whether it is a connection. The answer may be out of date at once. */
bool aka_fd_is_tracked(int fd);

/* Whether someone else has used or closed the descriptor. */
bool aka_fd_was_disturbed(const struct aka_shim_conn *conn);

/* Call before the descriptors are closed, while nobody can reuse them. */
void aka_fd_forget(unsigned first, unsigned last);

/* For the child of a fork: the connections stay the parent's. */
void aka_fd_disown_all(void);

#endif
