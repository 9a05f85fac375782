/* SPDX-License-Identifier: Apache-2.0 */
/* Writing to a client. What the socket did not take waits in `wire`. Behind
 * that come the pieces: files, and whatever has to follow a file. */
#include "gateway/files.h"

#include <errno.h>
#include <sys/sendfile.h>

#include "common/ssl.h"

#define RECORD_BYTES 16384U

struct aka_piece {
    struct aka_piece *next;
    struct aka_buffer bytes;
    struct aka_file *file; /* or NULL */
    int64_t offset;
    int64_t length;
    bool may_sendfile;
};

static char scratch[AKA_FRAME_DATA_MAX];

/* The records of one call of mod_ssl's, for one write. */
static char records[AKA_FRAME_DATA_MAX + RECORD_BYTES];
static size_t record_bytes;

static void drop_piece(struct aka_output *out)
{
    struct aka_piece *piece = out->first;

    out->first = piece->next;
    out->piece_bytes -= piece->bytes.length;
    aka_buffer_clear(&piece->bytes, &aka_gateway.output_bytes);
    if (piece->file) {
        out->files--;
        aka_file_close(piece->file);
    }
    free(piece);
}

void aka_output_fail(struct aka_held *held, int error)
{
    struct aka_output *out = &held->out;

    out->error = out->error ? out->error : error;
    aka_buffer_clear(&out->wire, &aka_gateway.output_bytes);
    if (out->read) {
        aka_disk_cancel(out->read);
        out->read = NULL;
    }
    while (out->first) {
        drop_piece(out);
    }
}

/* Takes the result of a write, and returns how much went. After a short one
 * the next would fail, and the socket tells when it has room again. */
static size_t note_written(struct aka_held *held, ssize_t written, size_t tried)
{
    struct aka_output *out = &held->out;

    if (written < 0 && errno != EAGAIN) {
        out->error = errno;
    }
    if (written > 0 || !out->is_blocked) {
        out->progress_us = aka_loop_now_us;
    }
    out->is_blocked = written < (ssize_t)tried;
    out->sent_bytes += aka_max(written, 0);
    return (size_t)aka_max(written, 0);
}

static size_t write_some(struct aka_held *held, struct aka_word bytes)
{
    return held->out.is_blocked || held->out.error
               ? 0
               : note_written(held,
                              send(held->fd, bytes.text, bytes.length,
                                   MSG_DONTWAIT | MSG_NOSIGNAL),
                              bytes.length);
}

static void put(struct aka_held *held, struct aka_word bytes)
{
    struct aka_output *out = &held->out;
    size_t done = out->wire.length == 0 ? write_some(held, bytes) : 0;

    /* A child waits long before this. So it is a client that draws alerts. */
    if (out->wire.length > 2 * AKA_OUTPUT_MAX) {
        out->error = ENOBUFS;
    }
    if (!out->error) {
        aka_buffer_append(
            &out->wire,
            (struct aka_word){bytes.text + done, bytes.length - done},
            &aka_gateway.output_bytes);
    }
}

void aka_output_send_records(struct aka_held *held)
{
    if (record_bytes > 0) {
        put(held, (struct aka_word){records, record_bytes});
        record_bytes = 0;
    }
}

void aka_output_put_record(struct aka_held *held, struct aka_word bytes)
{
    if (record_bytes + bytes.length > sizeof records) {
        aka_output_send_records(held);
        put(held, bytes);
        return;
    }
    memcpy(records + record_bytes, bytes.text, bytes.length);
    record_bytes += bytes.length;
}

static void encode(struct aka_held *held, struct aka_word bytes)
{
    if (!held->tls) {
        put(held, bytes);
        return;
    }
    if (aka_ssl_write(held->tls, bytes) != APR_SUCCESS) {
        held->out.error = ECONNABORTED;
    }
    aka_output_send_records(held);
}

static struct aka_piece *add_piece(struct aka_output *out)
{
    struct aka_piece *piece = ap_calloc(1, sizeof *piece);

    *(out->first ? &out->last->next : &out->first) = piece;
    out->last = piece;
    return piece;
}

void aka_output_add(struct aka_held *held, struct aka_word bytes)
{
    struct aka_output *out = &held->out;

    if (out->error) {
        return;
    }
    if (!out->first) {
        encode(held, bytes);
        return;
    }
    aka_buffer_append(&(out->last->file ? add_piece(out) : out->last)->bytes,
                      bytes, &aka_gateway.output_bytes);
    out->piece_bytes += (uint32_t)bytes.length;
}

bool aka_output_add_file(struct aka_held *held, const struct aka_frame *frame,
                         int fd)
{
    struct aka_file *file = aka_file_open(fd);
    struct aka_piece *piece;

    if (!file) {
        return false;
    }
    piece = add_piece(&held->out);
    piece->file = file;
    piece->offset = frame->file.offset;
    piece->length = frame->file.length;
    piece->may_sendfile = frame->file.may_sendfile && !held->tls;
    held->out.files++;
    return true;
}

static void advance_piece(struct aka_output *out, size_t done)
{
    out->first->offset += (int64_t)done;
    out->first->length -= (int64_t)done;
    if (out->first->length == 0) {
        drop_piece(out);
    }
}

/* Without TLS, what the socket does not take is read again and not kept. */
static void send_read(struct aka_held *held, struct aka_word bytes)
{
    if (held->tls) {
        encode(held, bytes);
    }
    advance_piece(&held->out,
                  held->tls ? bytes.length : write_some(held, bytes));
}

static void on_disk_read(struct aka_held *held, struct aka_word bytes)
{
    held->out.read = NULL;
    if (bytes.length > 0) {
        send_read(held, bytes);
    }
    else {
        /* It has been cut short, and the client must see that this has too. */
        held->out.error = EIO;
    }
    aka_held_advance(held);
}

/* Under TLS, a slow client leaves up to this much behind. */
static int64_t read_bytes(const struct aka_held *held)
{
    return held->tls && aka_gateway.output_bytes > AKA_BUFFERS_MAX / 8
               ? RECORD_BYTES
               : (int64_t)sizeof scratch;
}

static void send_from_file(struct aka_held *held, struct aka_piece *piece)
{
    size_t length = (size_t)aka_min(piece->length, AKA_TURN_BYTES);
    off_t offset = (off_t)piece->offset;
    ssize_t got;

    /* If its last byte is in memory, the kernel has read ahead that far. */
    if (piece->may_sendfile
        && aka_file_read_now(piece->file, scratch, 1,
                             piece->offset + (int64_t)length - 1)
               > 0
        && (got = sendfile(held->fd, aka_file_fd(piece->file), &offset, length))
               != 0) {
        /* A short one need not mean that the socket is full. */
        advance_piece(&held->out,
                      note_written(held, got, (size_t)aka_max(got, 0)));
        return;
    }
    length = (size_t)aka_min(piece->length, read_bytes(held));
    got = aka_file_read_now(piece->file, scratch, length, piece->offset);
    if (got > 0) {
        send_read(held, (struct aka_word){scratch, (size_t)got});
    }
    else {
        held->out.read = aka_disk_read(piece->file, length, piece->offset,
                                       on_disk_read, held);
    }
}

static void send_next(struct aka_held *held)
{
    struct aka_output *out = &held->out;

    if (out->wire.length > 0) {
        aka_buffer_drop(&out->wire,
                        write_some(held, aka_buffer_bytes(&out->wire)),
                        &aka_gateway.output_bytes);
    }
    else if (out->first->file) {
        send_from_file(held, out->first);
    }
    else {
        encode(held, aka_buffer_bytes(&out->first->bytes));
        drop_piece(out);
    }
}

void aka_output_pump(struct aka_held *held)
{
    struct aka_output *out = &held->out;
    int64_t until_bytes = out->sent_bytes + AKA_TURN_BYTES;

    while (!aka_output_is_empty(held) && !out->is_blocked && !out->error
           && !out->read) {
        if (out->sent_bytes >= until_bytes) {
            aka_held_defer(held);
            break;
        }
        send_next(held);
    }
    if (out->error) {
        aka_output_fail(held, out->error);
    }
}

bool aka_output_is_empty(const struct aka_held *held)
{
    return held->out.wire.length == 0 && !held->out.first;
}

int64_t aka_output_credit(const struct aka_held *held)
{
    return (aka_gateway.output_bytes < AKA_BUFFERS_MAX ? AKA_OUTPUT_MAX : 0)
           - (int64_t)held->out.wire.length - held->out.piece_bytes;
}

aka_us aka_output_due_us(const struct aka_held *held)
{
    return held->out.is_blocked && !aka_output_is_empty(held)
               ? held->out.progress_us + held->site->server->timeout
               : AKA_NEVER;
}
