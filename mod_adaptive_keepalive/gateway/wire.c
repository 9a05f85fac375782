/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/wire.h"

#include <errno.h>
#include <sys/sendfile.h>

#include <openssl/err.h>

#include "gateway/allowance.h"
#include "gateway/gateway.h"

/* What OpenSSL keeps for an idle connection, and on top for part of a record.
 */
#define TLS_BYTES (16L * 1024)
#define RECORD_BYTES (17L * 1024)

/* A record takes two reads of OpenSSL's, and as much time as if each of them
 * were this long. So tiny records use a turn up too. */
#define READ_COST_BYTES 4096

/* Output waits in its stream, so only TLS's own answers can pile up to this. */
#define UNSENT_MAX (4 * AKA_FRAME_DATA_MAX)

static char received[AKA_FRAME_DATA_MAX];
static char decrypted[AKA_FRAME_DATA_MAX];

/* During one call of OpenSSL's: what it has yet to read, and has written. */
static struct aka_str incoming;
static char records[AKA_FRAME_DATA_MAX + RECORD_BYTES];
static size_t record_bytes;

void aka_wire_note_events(struct aka_wire *wire, uint32_t events)
{
    wire->is_readable |= (events & ~EPOLLOUT) != 0;
    wire->has_hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    wire->is_blocked &= !(events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
    if (events & EPOLLERR) {
        aka_wire_fail(wire, ECONNRESET);
    }
}

static bool has_turn(struct aka_wire *wire)
{
    if (wire->turn_left <= 0) {
        aka_loop_post(wire->source);
    }
    return wire->turn_left > 0;
}

struct aka_str aka_wire_peek(struct aka_wire *wire)
{
    ssize_t got =
        recv(wire->fd, received, sizeof received, MSG_DONTWAIT | MSG_PEEK);

    return (struct aka_str){received, (size_t)aka_max(got, 0)};
}

static struct aka_str receive(struct aka_wire *wire, size_t most)
{
    ssize_t got;

    if (!wire->is_readable || !has_turn(wire)) {
        return (struct aka_str){NULL, 0};
    }
    got = recv(wire->fd, received, most, MSG_DONTWAIT);
    /* A short read has emptied the socket, and the next bytes bring an event.
     */
    wire->is_readable = got > 0 && ((size_t)got == most || wire->has_hung_up);
    if (got > 0) {
        wire->received_bytes += got;
        wire->heard_us = aka_loop_now_us;
    }
    else if (got == 0 || errno != EAGAIN) {
        wire->is_socket_dry = true;
        wire->read_error = got == 0 ? 0 : errno;
    }
    return (struct aka_str){received, (size_t)aka_max(got, 0)};
}

void aka_wire_fail(struct aka_wire *wire, int error)
{
    wire->write_error = wire->write_error ? wire->write_error : error;
    aka_buffer_clear(&wire->unsent, &aka_holdings.output_bytes);
}

/* Takes the result of a write, and returns how much went. After a short one
 * the next would fail, and the socket tells when it has room again. */
static size_t note_written(struct aka_wire *wire, ssize_t written, size_t tried)
{
    if (written < 0 && errno != EAGAIN) {
        aka_wire_fail(wire, errno);
    }
    if (written > 0 || !wire->is_blocked) {
        wire->progress_us = aka_loop_now_us;
    }
    wire->is_blocked = written < (ssize_t)tried;
    wire->sent_bytes += aka_max(written, 0);
    wire->turn_left -= aka_max(written, 0);
    return (size_t)aka_max(written, 0);
}

static size_t send_some(struct aka_wire *wire, struct aka_str bytes)
{
    return wire->is_blocked || wire->write_error || bytes.length == 0
               ? 0
               : note_written(wire,
                              send(wire->fd, bytes.text, bytes.length,
                                   MSG_DONTWAIT | MSG_NOSIGNAL),
                              bytes.length);
}

void aka_wire_put(struct aka_wire *wire, struct aka_str bytes)
{
    size_t done = aka_wire_has_unsent(wire) ? 0 : send_some(wire, bytes);

    if (wire->unsent.length > UNSENT_MAX) {
        aka_wire_fail(wire, ENOBUFS);
    }
    if (!wire->write_error) {
        aka_buffer_append(
            &wire->unsent,
            (struct aka_str){bytes.text + done, bytes.length - done},
            &aka_holdings.output_bytes);
    }
}

static void send_records(struct aka_wire *wire)
{
    aka_wire_put(wire, (struct aka_str){records, record_bytes});
    record_bytes = 0;
}

static int bio_write(BIO *bio, const char *bytes, int length)
{
    if (record_bytes + (size_t)length > sizeof records) {
        send_records(BIO_get_data(bio));
    }
    memcpy(records + record_bytes, bytes, (size_t)length);
    record_bytes += (size_t)length;
    return length;
}

/* OpenSSL is never shown the end of input, at which it would refuse to write.
 */
static int bio_read(BIO *bio, char *bytes, int most)
{
    struct aka_wire *wire = BIO_get_data(bio);
    size_t length;

    BIO_clear_retry_flags(bio);
    if (incoming.length == 0) {
        incoming = receive(wire, RECORD_BYTES);
    }
    if (incoming.length == 0 || !has_turn(wire)) {
        BIO_set_retry_read(bio);
        return -1;
    }
    length = (size_t)aka_min(most, (int64_t)incoming.length);
    memcpy(bytes, incoming.text, length);
    incoming.text += length;
    incoming.length -= length;
    wire->turn_left -= aka_max((int64_t)length, READ_COST_BYTES);
    wire->overhead_bytes += (int64_t)length;
    wire->has_part_of_record = true;
    return (int)length;
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

void aka_wire_set_tls(struct aka_wire *wire, SSL *ssl)
{
    static BIO_METHOD *method;
    BIO *bio;

    if (!method) {
        method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "aka_wire");
        BIO_meth_set_read(method, bio_read);
        BIO_meth_set_write(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    bio = BIO_new(method);
    if (!bio) {
        ap_abort_on_oom();
    }
    BIO_set_data(bio, wire);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl, bio, bio);
    SSL_set_options(ssl, SSL_OP_NO_RENEGOTIATION);
    SSL_set_mode(ssl, SSL_MODE_AUTO_RETRY | SSL_MODE_RELEASE_BUFFERS);
    SSL_clear_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE);
    wire->ssl = ssl;
    /* SSL_get_error() would take what the parent has left for its own. */
    ERR_clear_error();
}

/* Returns how many bytes it has added to `decrypted`. */
static size_t decrypt_record(struct aka_wire *wire, size_t at, size_t most)
{
    int got = SSL_read(wire->ssl, decrypted + at, (int)(most - at));
    int error = got > 0 ? SSL_ERROR_NONE : SSL_get_error(wire->ssl, got);

    if (got > 0) {
        wire->has_part_of_record = SSL_pending(wire->ssl) > 0;
    }
    else if (error != SSL_ERROR_WANT_READ) {
        wire->has_ended = true;
        wire->read_error = error == SSL_ERROR_ZERO_RETURN ? 0 : ECONNABORTED;
        ERR_clear_error();
    }
    return (size_t)aka_max(got, 0);
}

static struct aka_str decrypt(struct aka_wire *wire, size_t most)
{
    size_t length = 0;
    size_t got = 1;

    incoming = aka_buffer_bytes(&wire->undecrypted);
    incoming.text = memcpy(received, incoming.text, incoming.length);
    aka_buffer_clear(&wire->undecrypted, &aka_holdings.input_bytes);
    while (got > 0 && length < most
           && (incoming.length > 0 || wire->is_readable
               || SSL_pending(wire->ssl) > 0)) {
        got = decrypt_record(wire, length, most);
        length += got;
    }
    aka_buffer_append(&wire->undecrypted, incoming, &aka_holdings.input_bytes);
    incoming.length = 0;
    send_records(wire);
    wire->overhead_bytes -= (int64_t)length;
    return (struct aka_str){decrypted, length};
}

struct aka_str aka_wire_read(struct aka_wire *wire, size_t most)
{
    struct aka_str bytes = {NULL, 0};

    if (most == 0 || wire->has_ended) {
        return bytes;
    }
    most = (size_t)aka_min((int64_t)most, sizeof received);
    if (wire->ssl) {
        bytes = decrypt(wire, most);
    }
    else {
        bytes = receive(wire, most);
        wire->turn_left -= (int64_t)bytes.length;
    }
    wire->has_ended |= bytes.length == 0 && wire->is_socket_dry;
    return bytes;
}

bool aka_wire_flush(struct aka_wire *wire)
{
    size_t done = send_some(wire, aka_buffer_bytes(&wire->unsent));

    aka_buffer_drop(&wire->unsent, done, &aka_holdings.output_bytes);
    return !wire->is_blocked && !wire->write_error && has_turn(wire);
}

size_t aka_wire_write(struct aka_wire *wire, struct aka_str bytes)
{
    if (!wire->ssl) {
        return send_some(wire, bytes);
    }
    if (bytes.length > 0
        && SSL_write(wire->ssl, bytes.text, (int)bytes.length) <= 0) {
        ERR_clear_error();
        aka_wire_fail(wire, ECONNABORTED);
    }
    send_records(wire);
    return bytes.length;
}

int64_t aka_wire_send_file(struct aka_wire *wire, int fd,
                           const struct aka_file_range *range)
{
    off_t offset = range->offset;
    ssize_t got = sendfile(wire->fd, fd, &offset, (size_t)range->length);

    /* A short one need not mean that the socket is full. */
    return got == 0 ? -1
                    : (int64_t)note_written(wire, got, (size_t)aka_max(got, 0));
}

void aka_wire_end_tls(struct aka_wire *wire, bool says_goodbye)
{
    if (!wire->ssl) {
        return;
    }
    if (says_goodbye) {
        SSL_shutdown(wire->ssl);
        ERR_clear_error();
        send_records(wire);
    }
    /* Or OpenSSL would have the session cache, which may block, forget it. */
    SSL_set_shutdown(wire->ssl, SSL_SENT_SHUTDOWN);
    SSL_free(wire->ssl);
    wire->ssl = NULL;
    wire->has_ended = wire->is_socket_dry;
    aka_buffer_clear(&wire->undecrypted, &aka_holdings.input_bytes);
}

int64_t aka_wire_state_bytes(const struct aka_wire *wire)
{
    return wire->ssl ? TLS_BYTES + wire->has_part_of_record * RECORD_BYTES : 0;
}

void aka_wire_close(struct aka_wire *wire)
{
    aka_wire_end_tls(wire, false);
    aka_wire_fail(wire, ECONNABORTED);
    aka_loop_unwatch(wire->fd);
    aka_close(&wire->fd);
}
