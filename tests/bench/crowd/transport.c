/* SPDX-License-Identifier: Apache-2.0 */
#include "transport.h"

#include <errno.h>
#include <math.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <unistd.h>

#include "fatal.h"

#define ETHERNET_MSS 1460
#define PACED_BUFFER_MIN 8192
#define PACED_BUFFER_MAX 32768

static SSL_CTX *context;

static int keep_ticket(SSL *ssl, SSL_SESSION *ticket)
{
    SSL_SESSION **session = SSL_get_app_data(ssl);

    /* A copy, since OpenSSL spoils the original if this connection ends without
     * close_notify. */
    SSL_SESSION_free(*session);
    *session = SSL_SESSION_dup(ticket);
    return 0;
}

void transport_init(const struct options *options)
{
    if (!options->tls) {
        return;
    }
    context = SSL_CTX_new(TLS_client_method());
    if (!context) {
        fatal("SSL_CTX_new");
    }
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    /* As browsers do. The system's first choice may cost many times more. */
    SSL_CTX_set1_groups_list(context, "X25519:P-256");
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT
                                                | SSL_SESS_CACHE_NO_INTERNAL);
    if (!options->no_resumption) {
        SSL_CTX_sess_set_new_cb(context, keep_ticket);
    }
}

static void set_option(int fd, int level, int name, int value)
{
    if (setsockopt(fd, level, name, &value, sizeof value) < 0) {
        fatal("setsockopt");
    }
}

size_t transport_paced_bytes(double mbit)
{
    return (size_t)fmin(fmax(mbit * 1e6 / 8, PACED_BUFFER_MIN),
                        PACED_BUFFER_MAX);
}

static int make_socket(const struct options *options,
                       const struct address *source)
{
    int fd = socket(options->server.storage.ss_family,
                    SOCK_STREAM | SOCK_NONBLOCK, 0);

    if (fd < 0) {
        fatal("socket");
    }
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (options->read_mbit > 0) {
        /* Loopback's huge segments and buffers would hide a slow reader from
         * the server. */
        set_option(fd, IPPROTO_TCP, TCP_MAXSEG, ETHERNET_MSS);
        set_option(fd, SOL_SOCKET, SO_RCVBUF,
                   (int)transport_paced_bytes(options->read_mbit));
    }
    if (source->length) {
        set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
        if (bind(fd, (const struct sockaddr *)&source->storage, source->length)
            < 0) {
            fatal("bind");
        }
    }
    return fd;
}

bool transport_open(struct transport *transport, const struct options *options,
                    const struct address *source, SSL_SESSION **session)
{
    const struct address *server = &options->server;

    transport->fd = make_socket(options, source);
    if (options->tls) {
        transport->ssl = SSL_new(context);
        if (!transport->ssl || !SSL_set_wfd(transport->ssl, transport->fd)) {
            fatal("SSL_new");
        }
        /* It reads nothing until it has been greeted. */
        SSL_set0_rbio(transport->ssl, BIO_new(BIO_s_mem()));
        SSL_set_app_data(transport->ssl, session);
        SSL_set_session(transport->ssl, *session);
    }
    return connect(transport->fd, (const struct sockaddr *)&server->storage,
                   server->length)
               == 0
           || errno == EINPROGRESS;
}

void transport_ask_for(struct transport *transport, const char *host,
                       bool http2)
{
    static const unsigned char both[] = "\2h2\10http/1.1";
    SSL *ssl = transport->ssl;

    if (ssl
        && ((*host && !SSL_set_tlsext_host_name(ssl, host))
            || (http2 && SSL_set_alpn_protos(ssl, both, sizeof both - 1)))) {
        fatal("the TLS hello");
    }
}

bool transport_is_http2(const struct transport *transport)
{
    const unsigned char *name;
    unsigned length = 0;

    if (transport->ssl) {
        SSL_get0_alpn_selected(transport->ssl, &name, &length);
    }
    return length == sizeof "h2" - 1;
}

static enum io tls_outcome(const SSL *ssl, int result)
{
    switch (SSL_get_error(ssl, result)) {
    case SSL_ERROR_NONE:
        return IO_DONE;
    case SSL_ERROR_WANT_READ:
    case SSL_ERROR_WANT_WRITE:
        return IO_AGAIN;
    default:
        /* The error queue is shared, and would be blamed on the next
         * connection. */
        ERR_clear_error();
        return IO_CLOSED;
    }
}

static enum io shake_hands(struct transport *transport)
{
    enum io io = tls_outcome(transport->ssl, SSL_connect(transport->ssl));
    char byte;

    if (io != IO_AGAIN || SSL_get_rfd(transport->ssl) == transport->fd
        || (recv(transport->fd, &byte, 1, MSG_PEEK) < 0 && errno == EAGAIN)) {
        return io;
    }
    if (!SSL_set_rfd(transport->ssl, transport->fd)) {
        fatal("SSL_set_rfd");
    }
    return IO_GREETED;
}

enum io transport_establish(struct transport *transport)
{
    int error = 0;
    socklen_t length = sizeof error;

    if (transport->ssl) {
        return shake_hands(transport);
    }
    if (getsockopt(transport->fd, SOL_SOCKET, SO_ERROR, &error, &length) < 0
        || error) {
        return IO_CLOSED;
    }
    return IO_DONE;
}

bool transport_write(struct transport *transport, const char *data,
                     size_t length)
{
    if (transport->ssl) {
        return tls_outcome(transport->ssl,
                           SSL_write(transport->ssl, data, (int)length))
               == IO_DONE;
    }
    return write(transport->fd, data, length) == (ssize_t)length;
}

enum io transport_read(struct transport *transport, char *buffer, size_t size,
                       size_t *length)
{
    if (transport->ssl) {
        return tls_outcome(transport->ssl,
                           SSL_read_ex(transport->ssl, buffer, size, length));
    }

    ssize_t got = read(transport->fd, buffer, size);
    if (got <= 0) {
        return got < 0 && errno == EAGAIN ? IO_AGAIN : IO_CLOSED;
    }
    *length = (size_t)got;
    return IO_DONE;
}

void transport_close(struct transport *transport)
{
    char alert[256];

    if (transport->fd < 0) {
        return;
    }
    if (transport->ssl) {
        /* Browsers send no close_notify. The server's, if left unread, would
         * make ours a reset. */
        (void)recv(transport->fd, alert, sizeof alert, 0);
        SSL_set_shutdown(transport->ssl, SSL_SENT_SHUTDOWN);
        SSL_free(transport->ssl);
    }
    close(transport->fd);
    *transport = (struct transport){.fd = -1};
}
