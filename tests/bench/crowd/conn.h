/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One connection, with the delays of a path that loopback does not have.
 *
 * The socket keeps the server's time. What a user sends is put on it half a
 * round trip later, and what is read from it reaches the user half a round trip
 * later. The TCP and TLS handshakes cost a round trip each, and the server is
 * held through the second.
 */
#ifndef CROWD_CONN_H
#define CROWD_CONN_H

#include "site.h"
#include "stats.h"
#include "transport.h"

/* What the connections of one user share. */
struct client {
    const struct options *options;
    int id;
    struct sender sender;
    int64_t rtt_us;
    struct address source;
    SSL_SESSION *session;
};

struct conn;

/* Always called from a timer. The connection is then idle, to be reused or
 * closed. */
typedef void conn_done_fn(void *context, struct conn *conn,
                          enum outcome outcome);

/* Connects and shakes hands, but sends no request. conn_fetch() may follow at
 * any time, also before the handshake is over. */
struct conn *conn_open(struct client *client);

void conn_fetch(struct conn *conn, struct object object, conn_done_fn *done,
                void *context);

/* Whether the last exchange left the connection open. */
bool conn_kept_alive(const struct conn *conn);

/* Whether the last request left just before the advertised timeout, when any
 * server may be closing the connection. */
bool conn_was_expiring(const struct conn *conn);

/* Whether it is still fit for a request, for all that the user can know by now.
 */
bool conn_reusable(const struct conn *conn);

/* Gives up an idle connection. It frees itself once its FIN has reached the
 * server. */
void conn_close(struct conn *conn);

#endif
