/* SPDX-License-Identifier: Apache-2.0 */
/* From what the user named to a snapshot of that server. */
#ifndef AKACTL_SERVER_H
#define AKACTL_SERVER_H

#include <sys/types.h>

#include "aka/report/snapshot.h"

/* `target` is a pid, a pid file, or NULL for the only server. It waits a few
 * seconds for an httpd that may be restarting. Both functions exit on failure.
 */
pid_t server_find(const char *target);

/* The caller frees it. It shows `vhost`, or with NULL the busiest. If the
 * server is stalled, it takes half a second. */
struct aka_snapshot *server_snapshot(pid_t pid, const char *vhost);

#endif
