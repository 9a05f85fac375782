/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/output.h"

#include <errno.h>

#include "gateway/allowance.h"
#include "gateway/buffer.h"
#include "gateway/gateway.h"

/* What is read of a file at once while the buffers are filling up. A slow
 * client can leave that much behind. */
#define SMALL_READ_BYTES 16384

struct aka_piece {
    struct aka_link link;
    struct aka_buffer bytes;
    struct aka_file *file; /* or NULL */
    struct aka_file_range range;
    struct aka_cursor cursor;
};

void aka_output_init(struct aka_output *out, struct aka_source *reader)
{
    *out = (struct aka_output){.reader = reader};
    aka_list_init(&out->pieces);
}

static struct aka_piece *first_piece(const struct aka_output *out)
{
    return aka_output_is_empty(out) ? NULL
                                    : (struct aka_piece *)out->pieces.next;
}

static struct aka_piece *add_piece(struct aka_output *out)
{
    struct aka_piece *piece = ap_malloc(sizeof *piece);

    *piece = (struct aka_piece){0};
    aka_link_before(&out->pieces, &piece->link);
    return piece;
}

static void drop_piece(struct aka_output *out, struct aka_piece *piece)
{
    aka_unlink(&piece->link);
    out->bytes -= piece->bytes.length;
    aka_buffer_clear(&piece->bytes, &aka_holdings.output_bytes);
    if (piece->file) {
        out->files--;
        aka_cursor_clear(&piece->cursor);
        aka_file_close(piece->file);
    }
    free(piece);
}

void aka_output_fail(struct aka_output *out, int error)
{
    out->error = out->error ? out->error : error;
    AKA_EACH (aka_piece, piece, &out->pieces) {
        out->lost_bytes += piece->range.length + piece->bytes.length;
        drop_piece(out, piece);
    }
}

void aka_output_add(struct aka_output *out, struct aka_str bytes)
{
    struct aka_piece *last = (struct aka_piece *)out->pieces.previous;

    if (out->error || bytes.length == 0) {
        return;
    }
    if (aka_output_is_empty(out) || last->file) {
        last = add_piece(out);
    }
    aka_buffer_append(&last->bytes, bytes, &aka_holdings.output_bytes);
    out->bytes += (uint32_t)bytes.length;
}

bool aka_output_add_file(struct aka_output *out,
                         const struct aka_file_range *range, int fd)
{
    struct aka_file *file = aka_file_open(fd);
    struct aka_piece *piece;

    if (!file) {
        return false;
    }
    piece = add_piece(out);
    piece->file = file;
    piece->range = *range;
    out->files++;
    if (out->error) {
        drop_piece(out, piece);
    }
    return true;
}

static struct aka_file_read read_of(const struct aka_output *out, int64_t most)
{
    const struct aka_file_range *range = &first_piece(out)->range;

    return (struct aka_file_read){range->offset,
                                  (size_t)aka_min(range->length, most),
                                  range->length, out->reader};
}

struct aka_str aka_output_peek(struct aka_output *out, size_t most)
{
    struct aka_piece *piece = first_piece(out);
    int64_t length =
        most < AKA_FRAME_DATA_MAX ? (int64_t)most : (int64_t)AKA_FRAME_DATA_MAX;
    struct aka_str bytes = {NULL, 0};
    struct aka_file_read read;

    if (!piece || length == 0) {
        return bytes;
    }
    if (!piece->file) {
        bytes = aka_buffer_bytes(&piece->bytes);
        bytes.length = (size_t)aka_min((int64_t)bytes.length, length);
        return bytes;
    }
    if (aka_holdings.output_bytes > aka_allowance_buffer_bytes() / 8) {
        length = aka_min(length, SMALL_READ_BYTES);
    }
    read = read_of(out, length);
    if (!aka_file_read(piece->file, &piece->cursor, &read, &bytes)) {
        /* It has been cut short, and the client must see that this has too. */
        aka_output_fail(out, EIO);
    }
    return bytes;
}

bool aka_output_peek_file(struct aka_output *out, int *fd,
                          struct aka_file_range *range)
{
    const struct aka_piece *piece = first_piece(out);
    struct aka_file_read read;

    if (!piece || !piece->file || !piece->range.may_sendfile) {
        return false;
    }
    read = read_of(out, AKA_TURN_BYTES);
    *fd = aka_file_fd(piece->file);
    *range = piece->range;
    range->length =
        (int64_t)aka_file_cached(piece->file, &piece->cursor, &read);
    return range->length > 0;
}

void aka_output_consume(struct aka_output *out, size_t length)
{
    struct aka_piece *piece = first_piece(out);

    if (length == 0) {
        return;
    }
    if (piece->file) {
        piece->range.offset += (int64_t)length;
        piece->range.length -= (int64_t)length;
    }
    else {
        aka_buffer_drop(&piece->bytes, length, &aka_holdings.output_bytes);
        out->bytes -= (uint32_t)length;
    }
    if (piece->range.length == 0 && piece->bytes.length == 0) {
        drop_piece(out, piece);
    }
}

int64_t aka_output_credit(const struct aka_output *out)
{
    return (aka_holdings.output_bytes < aka_allowance_buffer_bytes()
                ? AKA_OUTPUT_MAX
                : 0)
           - (int64_t)out->bytes;
}
