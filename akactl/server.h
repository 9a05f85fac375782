/* SPDX-License-Identifier: Apache-2.0 */
/* From what the user named to a snapshot of that server. */
#ifndef AKACTL_SERVER_H
#define AKACTL_SERVER_H

#include <sys/types.h>

#include "aka/report/snapshot.h"
#include "options.h"

/* `target` is a pid, a pid file, or NULL for the only server. It waits
 * a few seconds for an httpd that may be restarting. Not above 0 on failure. */
pid_t server_find(const char *target, struct problem *problem);

/* The caller frees it. NULL on failure. It shows the busiest virtual hosts,
 * unless the options name one. If the server is stalled, it takes half a
 * second. */
struct aka_snapshot *server_snapshot(pid_t pid, const struct options *options,
                                     struct problem *problem);

#endif
