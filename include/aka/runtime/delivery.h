/* SPDX-License-Identifier: Apache-2.0 */
/* The send buffer may hold megabytes when a wait begins, and a connection is
 * idle only from when the last of them leaves. These ask its socket, and
 * postpone the connection accordingly. */
#ifndef AKA_RUNTIME_DELIVERY_H
#define AKA_RUNTIME_DELIVERY_H

#include "aka/runtime/connection.h"

/* For a connection whose next request has come. */
void aka_delivery_discount(struct aka_connection *connection, aka_us now_us);

/* Whether it is past its timeout with nothing in flight either way. */
bool aka_delivery_confirm(struct aka_connection *connection, aka_us now_us);

#endif
