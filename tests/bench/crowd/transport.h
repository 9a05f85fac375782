/* SPDX-License-Identifier: Apache-2.0 */
/* A non-blocking client socket, plain or TLS 1.3. */
#ifndef CROWD_TRANSPORT_H
#define CROWD_TRANSPORT_H

#include <openssl/ssl.h>

#include "options.h"

enum io {
    IO_DONE,
    IO_AGAIN,
    IO_GREETED, /* the server's hello has come, and is not read yet */
    IO_CLOSED
};

struct transport {
    int fd; /* -1 when closed */
    SSL *ssl;
};

void transport_init(const struct options *options);

/* The receive buffer of a reader at this rate: about a second's worth, so that
 * many thousands of slow ones fit in the kernel's memory for sockets. */
size_t transport_paced_bytes(double mbit);

/*
 * Starts to connect. `*session` belongs to the user and must outlive the
 * transport: it is resumed if set, as a browser would, and replaced by each
 * ticket that arrives.
 */
bool transport_open(struct transport *transport, const struct options *options,
                    const struct address *source, SSL_SESSION **session);

/* Sets what the TLS hello asks for. An empty `host` is not named. */
void transport_ask_for(struct transport *transport, const char *host,
                       bool http2);

/* Whether the handshake has chosen HTTP/2. */
bool transport_is_http2(const struct transport *transport);

/* Goes on with the connect and the handshake, which stops once at IO_GREETED.
 */
enum io transport_establish(struct transport *transport);

/* A request is far smaller than a socket's buffer, so it goes whole or the
 * connection is dead. */
bool transport_write(struct transport *transport, const char *data,
                     size_t length);

enum io transport_read(struct transport *transport, char *buffer, size_t size,
                       size_t *length);
void transport_close(struct transport *transport);

#endif
