/* SPDX-License-Identifier: Apache-2.0 */
/* Reading from a client, and how long httpd would wait for it. */
#include "gateway/gateway.h"

#include <errno.h>

#include "common/ssl.h"

static char scratch[AKA_FRAME_DATA_MAX];

/* A record and its frame. mod_ssl keeps what it has not used yet. */
#define RECORD_READ_BYTES (17UL * 1024)

static struct aka_word receive(struct aka_held *held, size_t most)
{
    struct aka_input *in = &held->in;
    ssize_t got;

    if (!in->is_readable) {
        return (struct aka_word){NULL, 0};
    }
    if (in->turn_bytes >= AKA_TURN_BYTES) {
        aka_held_defer(held);
        return (struct aka_word){NULL, 0};
    }
    got = recv(held->fd, scratch, most, MSG_DONTWAIT);
    /* A short read has emptied the socket, and the next bytes bring an event.
     */
    in->is_readable = got > 0 && ((size_t)got == most || in->has_hung_up);
    if (got > 0) {
        in->turn_bytes += got;
        in->stage_bytes += got;
        in->heard_us = aka_loop_now_us;
    }
    else if (got == 0 || errno != EAGAIN) {
        in->is_socket_dry = true;
        in->error = got == 0 ? 0 : errno;
    }
    return (struct aka_word){scratch, (size_t)aka_max(got, 0)};
}

/* mod_ssl is never shown the end of input, at which it may refuse to write. */
static struct aka_word get_records(void *owner)
{
    struct aka_held *held = owner;
    struct aka_word bytes = aka_buffer_bytes(&held->in.raw);

    if (bytes.length > 0) {
        bytes.text = memcpy(scratch, bytes.text, bytes.length);
        aka_buffer_clear(&held->in.raw, &aka_gateway.input_bytes);
    }
    else {
        bytes = receive(held, RECORD_READ_BYTES);
    }
    held->in.overhead_bytes += (int64_t)bytes.length;
    return bytes;
}

static void put_record(void *owner, struct aka_word bytes)
{
    aka_output_put_record(owner, bytes);
}

static const struct aka_ssl_wire wire = {get_records, put_record};

bool aka_input_start_tls(struct aka_held *held)
{
    apr_pool_t *pool;

    apr_pool_create(&pool, aka_gateway.pool);
    held->tls =
        aka_ssl_open(aka_hooks_create_connection(
                         pool, &held->local, &held->peer, aka_gateway.buckets),
                     &wire, held);
    if (!held->tls) {
        apr_pool_destroy(pool);
        return false;
    }
    held->in.raw = held->in.bytes;
    held->in.bytes = (struct aka_buffer){0};
    return true;
}

static struct aka_word decrypt(struct aka_held *held, size_t most)
{
    struct aka_word bytes;
    apr_status_t rv = aka_ssl_read(held->tls, most, &bytes);

    aka_output_send_records(held);
    held->in.overhead_bytes -= (int64_t)bytes.length;
    if (rv != APR_SUCCESS && !APR_STATUS_IS_EAGAIN(rv)) {
        held->in.has_ended = true;
        held->in.error = APR_STATUS_IS_EOF(rv) ? 0 : ECONNABORTED;
    }
    return bytes;
}

bool aka_input_read(struct aka_held *held)
{
    struct aka_input *in = &held->in;
    int64_t room = (int64_t)aka_input_max() - in->bytes.length;
    struct aka_word bytes;

    if (room <= 0 || in->has_ended) {
        return false;
    }
    bytes =
        held->tls ? decrypt(held, (size_t)room) : receive(held, (size_t)room);
    in->has_ended |= bytes.length == 0 && in->is_socket_dry;
    aka_buffer_append(&in->bytes, bytes, &aka_gateway.input_bytes);
    return bytes.length > 0;
}

uint32_t aka_input_max(void)
{
    return aka_gateway.input_bytes < AKA_BUFFERS_MAX ? AKA_FRAME_DATA_MAX
                                                     : AKA_INPUT_MIN;
}

bool aka_input_discard(struct aka_held *held)
{
    while (receive(held, sizeof scratch).length > 0) {
    }
    return !held->in.is_socket_dry;
}

void aka_input_time(struct aka_held *held, enum aka_stage_name name,
                    const struct aka_site *site)
{
    held->in.stage_name = name;
    held->in.stage_site = site;
    held->in.stage_us = aka_loop_now_us;
    held->in.heard_us = aka_loop_now_us;
    held->in.stage_bytes = held->in.bytes.length;
    if (name == AKA_STAGE_BODY) {
        held->in.stage_bytes -= held->in.head.head_bytes;
    }
}

/* mod_reqtimeout stays out of a connection whose first server has no use for
 * it, whatever the request's own server says. */
static bool is_timed(const struct aka_site *site)
{
    return site->stages[AKA_STAGE_HANDSHAKE].timeout_us > 0
           || site->stages[AKA_STAGE_HEAD].timeout_us > 0
           || site->stages[AKA_STAGE_BODY].timeout_us > 0;
}

aka_us aka_input_due_us(const struct aka_held *held)
{
    const struct aka_input *in = &held->in;
    const struct aka_stage *stage = &in->stage_site->stages[in->stage_name];
    /* httpd keeps the keep-alive timeout until it has the request line. */
    aka_us due_us = in->heard_us
                    + (held->keepalives > 0 && in->head.part == AKA_HEAD_LINE
                           ? held->keep_alive_us
                           : in->stage_site->server->timeout);
    aka_us allowed_us =
        stage->timeout_us + in->stage_bytes * stage->per_byte_us;

    if (stage->timeout_us <= 0 || !is_timed(held->entrance->site)
        || (held->keepalives > 0 && held->state == AKA_HELD_IDLE)) {
        return due_us;
    }
    if (stage->max_us > 0) {
        allowed_us = aka_min(allowed_us, stage->max_us);
    }
    return aka_min(due_us, in->stage_us + allowed_us);
}

void aka_input_clear(struct aka_held *held)
{
    aka_buffer_clear(&held->in.bytes, &aka_gateway.input_bytes);
    aka_buffer_clear(&held->in.raw, &aka_gateway.input_bytes);
    aka_buffer_clear(&held->in.proxy, &aka_gateway.input_bytes);
    aka_buffer_clear(&held->memo, &aka_gateway.input_bytes);
    if (held->tls) {
        apr_pool_destroy(held->tls->c->pool);
        held->tls = NULL;
    }
}
