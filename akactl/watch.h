/* SPDX-License-Identifier: Apache-2.0 */
/* A view that is kept up to date: on the screen, or again and again in a pipe.
 */
#ifndef AKACTL_WATCH_H
#define AKACTL_WATCH_H

#include <sys/types.h>

#include "options.h"

void watch(pid_t pid, const struct options *options);

#endif
