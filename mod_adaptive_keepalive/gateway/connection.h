/* SPDX-License-Identifier: Apache-2.0 */
/* A connection that the gateway holds: its socket, its TLS, its idle timeout
 * and its close. A protocol reads and writes plain text through it. It knows
 * nothing of requests or children.
 *
 *     OPENING ──> HANDSHAKE
 *        │            │
 *        └──> ACTIVE <┘ <──> IDLE
 *               └──> CLOSING <┘ ──> LINGERING        any ──> CLOSED
 */
#ifndef AKA_GATEWAY_CONNECTION_H
#define AKA_GATEWAY_CONNECTION_H

#include "aka/os/linger.h"
#include "aka/runtime/connection.h"
#include "common/endpoint.h"
#include "gateway/wire.h"

enum aka_held_state {
    AKA_HELD_OPENING, /* until the PROXY header and the ClientHello are there */
    AKA_HELD_HANDSHAKE,
    AKA_HELD_ACTIVE, /* its protocol has work, or awaits a first request */
    AKA_HELD_IDLE,   /* between requests */
    AKA_HELD_CLOSING,
    AKA_HELD_LINGERING,
    AKA_HELD_CLOSED,
    AKA_HELD_STATES
};

struct aka_held;

/* `session` is whatever `open` has returned. */
struct aka_protocol {
    const char *name;   /* as in ALPN */
    bool closes_safely; /* no request is lost that crosses `shut_down` */
    void *(*open)(struct aka_held *held);

    /* Does all that can be done now. Returns when to call `time_out` if nothing
     * happens until then, or AKA_NEVER. */
    aka_us (*advance)(void *session);
    void (*time_out)(void *session);

    /* The idle connection is to go. The protocol says so if it can, and calls
     * aka_held_close(), now or later. */
    void (*shut_down)(void *session);

    /* The connection has no more use for it. */
    void (*free)(void *session);
};

/* How long httpd would wait for a handshake, a head or a body. */
struct aka_read_timer {
    enum aka_stage_name stage;
    const struct aka_vhost_info *vhost;
    aka_us started_us;
    int64_t earlier_bytes; /* of `wire.received_bytes`, before this stage */
};

struct aka_held {
    struct aka_source source;
    struct aka_link link;  /* in the list that its state calls for */
    struct aka_link *list; /* that one, or NULL */
    aka_us listed_us;
    struct aka_link all;
    enum aka_held_state state;
    aka_us since_us; /* in this state */
    aka_us due_us;
    int64_t counted_bytes;

    struct aka_wire wire;
    union aka_sockaddr local;
    union aka_sockaddr peer;
    const struct aka_endpoint *endpoint;
    struct aka_buffer proxy_header;
    struct aka_handshake_job *handshake;
    uint32_t unread_bytes;  /* of its ClientHello, in the socket */
    uint32_t awaited_bytes; /* that it needs there, at least */
    bool expects_proxy_header;
    bool is_direct;        /* it is to be a child's for good */
    bool is_plain_on_tls;  /* its client does not speak TLS, but should */
    bool is_lent;          /* a child is reading from the socket */
    bool is_pausing;       /* idle for longer than KeepAliveTimeout */
    bool is_shutting_down; /* its protocol has been told to */
    enum aka_then then;    /* how it closes */
    uint8_t stray_events;  /* since it was lent */

    const struct aka_protocol *protocol;
    void *session;
    struct aka_read_timer timer;
    struct aka_linger linger;
    struct aka_connection core; /* which counts, and learns the gaps */

    /* As its last response has left them. */
    const struct aka_vhost_info *vhost;
    aka_us keep_alive_us; /* KeepAliveTimeout */
    aka_us promised_us;
};

/* `protocols` ends with NULL. The first is for a client that names none. */
void aka_connections_start(const struct aka_protocol *const *protocols);

/* Takes `fd` over. */
void aka_held_open(int fd, const union aka_sockaddr *peer);

/* The rest is for a protocol, which uses wire.h on `held->wire` as well. */

/* Fills in what a child is told of the connection. */
void aka_held_describe(const struct aka_held *held, struct aka_start *start);

/* Counts the responses of an exchange, and takes the idle timeout from them.
 * `server` is the index of the one that has answered, or -1. */
void aka_held_note_end(struct aka_held *held, const struct aka_frame_end *end,
                       int64_t server);

/* No request is under way, and all output has gone; and then one is again. */
void aka_held_set_idle(struct aka_held *held);
void aka_held_set_active(struct aka_held *held);

/* Says whether a child reads from the socket, whose events are then not ours.
 */
void aka_held_lend(struct aka_held *held, bool is_lent);

/* Starts the read timer. `early_bytes` of this stage have come already. */
void aka_held_time(struct aka_held *held, enum aka_stage_name stage,
                   const struct aka_vhost_info *vhost, int64_t early_bytes);

/* When that runs out, if the client may be silent for `silence_us`. */
aka_us aka_held_read_due_us(const struct aka_held *held, aka_us silence_us);

/* When httpd would give up on a client that does not read, or AKA_NEVER. */
aka_us aka_held_write_due_us(const struct aka_held *held,
                             const struct aka_vhost_info *vhost);

/* Sends what has been written, and closes: with a linger, unless `then` is
 * AKA_THEN_DROP. Call it from within a call into the session, which is freed
 * once that has returned. */
void aka_held_close(struct aka_held *held, enum aka_then then);

/* For the gateway's own loop. */

/* Call after each iteration. It makes room when the allowance is nearly used
 * up, and starts handshakes that have waited for that. */
void aka_connections_review(void);

/* Has each look again at the gateway's phase. */
void aka_connections_wake(void);
uint32_t aka_connections_in(enum aka_held_state state);
uint32_t aka_connections_count(void);

/* Of those, the ones that a child is serving direct. */
uint32_t aka_connections_direct(void);

#endif
