/* SPDX-License-Identifier: Apache-2.0 */
/* The users: each fetches a page, thinks, and fetches the next. */
#ifndef CROWD_USER_H
#define CROWD_USER_H

#include "options.h"

/* They live until the process ends, and so must `options`. */
void users_start(const struct options *options);

/* Whether every user has loaded all the pages that --pages asks for. */
bool users_finished(void);

#endif
