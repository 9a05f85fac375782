/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the server when the user names none. */
#ifndef AKACTL_DISCOVER_H
#define AKACTL_DISCOVER_H

#include <sys/types.h>

/* The parent process of the only server that this user can see, or 0 if there
 * is none. If there are several, it lists them and exits. */
pid_t discover_server(void);

#endif
