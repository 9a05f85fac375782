/* SPDX-License-Identifier: Apache-2.0 */
/* How many connections wait for a server on this machine to accept them. Where
 * it has a fixed number of workers, as php-fpm has, those wait for a worker. */
#ifndef AKA_BACKLOG_H
#define AKA_BACKLOG_H

#include "aka/base.h"

/* A number that names a listening socket in any process. It is never 0, unless
 * there is no socket at `path`. */
uint64_t aka_listener_at_path(const char *path);
uint64_t aka_listener_at_port(uint16_t port);

/* -1 if it is not in this network namespace, or the kernel will not tell. */
int aka_backlog_of(uint64_t listener);

#endif
