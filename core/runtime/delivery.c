/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/delivery.h"

#include "aka/os/socket.h"

void aka_delivery_discount(struct aka_connection *connection, aka_us now_us)
{
    aka_us idle_us = now_us - connection->idle_since_us;
    aka_us quiet_us;

    if (connection->state != AKA_IDLE || idle_us <= AKA_SOCKET_CLOCK_US) {
        return;
    }
    quiet_us = aka_socket_quiet_us(connection->fd);
    if (quiet_us < idle_us - AKA_SOCKET_CLOCK_US) {
        aka_connection_postpone(connection, now_us - quiet_us);
    }
}

bool aka_delivery_confirm(struct aka_connection *connection, aka_us now_us)
{
    if (aka_socket_has_unread(connection->fd)
        || aka_socket_has_unacknowledged(connection->fd)) {
        aka_connection_postpone(connection, now_us);
        return false;
    }
    aka_delivery_discount(connection, now_us);
    return aka_connection_due_us(connection) <= now_us;
}
