/* SPDX-License-Identifier: Apache-2.0 */
/* Observe mode's estimate of the handshakes that the gateway would save. It
 * counts the new connections from an address whose last ones timed out. */
#ifndef AKA_RETURNS_H
#define AKA_RETURNS_H

#include "aka/runtime/connection.h"

void aka_returns_note_expiry(const struct aka_connection *connection,
                             aka_us now_us);

/* Whether the gateway could have kept an expired connection of this peer until
 * now. Each of those answers for one new connection. */
bool aka_returns_claim(const struct aka_connection *connection, aka_us now_us);

#endif
