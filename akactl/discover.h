/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the server when none was named. */
#ifndef AKACTL_DISCOVER_H
#define AKACTL_DISCOVER_H

#include <sys/types.h>

#include "problem.h"

/* The parent process of the only server, 0 if there is none, or -1 if there
 * are several. */
pid_t discover_server(struct problem *problem);

#endif
