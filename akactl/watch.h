/* SPDX-License-Identifier: Apache-2.0 */
/* akactl watch and top: a report that is kept up to date. */
#ifndef AKACTL_WATCH_H
#define AKACTL_WATCH_H

#include "options.h"

/* Runs until it is told to stop, or, with false, until the server is gone. */
bool watch(const struct options *options, struct problem *problem);

#endif
