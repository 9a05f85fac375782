/* SPDX-License-Identifier: Apache-2.0 */
/* A client's socket, and the TLS records on it. No call blocks, and none takes
 * more than its turn: what is left over posts `source` for the next one. */
#ifndef AKA_GATEWAY_WIRE_H
#define AKA_GATEWAY_WIRE_H

#include <openssl/ssl.h>

#include "aka/gateway/frame.h"
#include "gateway/buffer.h"
#include "gateway/loop.h"

struct aka_wire {
    struct aka_source *source;
    int fd;
    SSL *ssl;          /* or NULL */
    int64_t turn_left; /* of AKA_TURN_BYTES */

    struct aka_buffer undecrypted;
    bool is_readable;
    bool has_hung_up;   /* the end of input lies behind what is readable */
    bool is_socket_dry; /* that end has been read */
    bool has_ended;     /* and so has all that was before it */
    bool has_part_of_record;
    int read_error;
    int64_t received_bytes;
    int64_t overhead_bytes; /* of those, TLS's own. The protocol may zero it */
    aka_us heard_us;

    struct aka_buffer unsent;
    bool is_blocked;
    int write_error;
    int64_t sent_bytes; /* the protocol may zero it */
    aka_us progress_us;
};

/* Takes what epoll has said of the socket. */
void aka_wire_note_events(struct aka_wire *wire, uint32_t events);

/* Takes `ssl` over, with its handshake done. */
void aka_wire_set_tls(struct aka_wire *wire, SSL *ssl);

/* What is in the socket, without taking it. With `has_hung_up`, no more comes.
 * The bytes of this and the next are valid until the next call for any wire. */
struct aka_str aka_wire_peek(struct aka_wire *wire);

/* At most `most` bytes. None if there are no more for now, or `has_ended`. */
struct aka_str aka_wire_read(struct aka_wire *wire, size_t most);

/* Sends what is unsent, and returns whether more can be written now. */
bool aka_wire_flush(struct aka_wire *wire);

/* Call when that is true, with at most AKA_FRAME_DATA_MAX bytes. Returns how
 * many it took, which under TLS is all. */
size_t aka_wire_write(struct aka_wire *wire, struct aka_str bytes);

/* Likewise, without TLS. Returns how much went, or -1 if the file has ended. */
int64_t aka_wire_send_file(struct aka_wire *wire, int fd,
                           const struct aka_file_range *range);

/* Sends bytes as they are, and keeps what the socket does not take. */
void aka_wire_put(struct aka_wire *wire, struct aka_str bytes);

/* Nothing more will be sent. `error` is an errno value. */
void aka_wire_fail(struct aka_wire *wire, int error);

static inline bool aka_wire_has_unsent(const struct aka_wire *wire)
{
    return wire->unsent.length > 0;
}

/* Frees the TLS state, after a close_notify if `says_goodbye`. */
void aka_wire_end_tls(struct aka_wire *wire, bool says_goodbye);

/* An estimate of what OpenSSL keeps for it. */
int64_t aka_wire_state_bytes(const struct aka_wire *wire);
void aka_wire_close(struct aka_wire *wire);

#endif
