/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a response under `auto` says Connection: close. */
#ifndef AKA_ANNOUNCE_H
#define AKA_ANNOUNCE_H

#include "aka/runtime/connection.h"

/* If not, and the client is protected, its worker counts as taken for good. */
bool aka_announce_is_due(const struct aka_connection *connection,
                         bool is_closable, enum aka_place place, aka_us now_us);

/* Takes that back. */
void aka_announce_release(const struct aka_connection *connection);

/* The most workers that protected connections may hold, if each is promised
 * `ceiling_us`. */
uint32_t aka_protected_limit(uint32_t capacity, aka_us ceiling_us);

#endif
