/* SPDX-License-Identifier: Apache-2.0 */
/* What the kernel knows about a TCP connection's two directions. */
#ifndef AKA_OS_SOCKET_H
#define AKA_OS_SOCKET_H

#include "aka/connection.h"

/* Both say yes when the kernel will not tell, which is the safe answer. */
bool aka_socket_has_unread(int fd);
bool aka_socket_has_unacknowledged(int fd);

/* How long a connection that was just accepted had to wait for that, or 0 if
 * it was too brief to tell. */
aka_us aka_socket_queued_us(int fd);

/* The send buffer may hold megabytes when a wait begins, and the gap starts
 * when the last of them leaves. These postpone the connection accordingly. The
 * first does so up to now, and returns true, while they are still leaving. The
 * second is for a connection whose next request has come. */
bool aka_socket_is_sending(struct aka_connection *connection, aka_us now_us);
void aka_socket_discount(struct aka_connection *connection, aka_us now_us);

/* An aka_confirm_fn. */
bool aka_socket_confirm(struct aka_connection *connection, aka_us now_us);

#endif
