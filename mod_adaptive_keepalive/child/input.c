/* SPDX-License-Identifier: Apache-2.0 */
/* httpd's own input filter does the reading, from buckets of ours: what the
 * gateway has read, and then one that stands for the rest. */
#include "child/exchange.h"

#include <poll.h>

#include <http_core.h>

static const apr_bucket_type_t rest_type;

void aka_child_input_ask(struct aka_exchange *exchange)
{
    if (exchange->socket < 0) {
        exchange->in.has_asked = true;
        aka_exchange_send(exchange, &(struct aka_frame){.type = AKA_FRAME_MORE},
                          NULL, 0, -1);
    }
}

void aka_child_input_remind(struct aka_exchange *exchange)
{
    if (exchange->in.has_asked && exchange->in.has_drained
        && (exchange->in.end || !APR_BRIGADE_EMPTY(exchange->in.arrived))) {
        exchange->in.has_drained = false;
        aka_exchange_send(exchange, &(struct aka_frame){.type = AKA_FRAME_ECHO},
                          NULL, 0, -1);
    }
}

/* In buckets of a socket's size: httpd finds a line too long by counting those.
 */
static void keep(struct aka_exchange *exchange, struct aka_str bytes)
{
    apr_bucket_brigade *bb = exchange->in.arrived;

    for (size_t at = 0; at < bytes.length; at += APR_BUCKET_BUFF_SIZE) {
        size_t length =
            (size_t)aka_min((int64_t)(bytes.length - at), APR_BUCKET_BUFF_SIZE);

        APR_BRIGADE_INSERT_TAIL(bb,
                                apr_bucket_heap_create(bytes.text + at, length,
                                                       NULL, bb->bucket_alloc));
    }
}

void aka_child_input_start(struct aka_exchange *exchange, struct aka_str bytes)
{
    exchange->in.taken = bytes.length - exchange->start.proxy_bytes;
    exchange->in.end = exchange->start.is_late ? APR_TIMEUP : APR_SUCCESS;
    keep(exchange, bytes);
}

void aka_child_input_arrive(struct aka_exchange *exchange,
                            const struct aka_frame *frame, struct aka_str bytes)
{
    aka_exchange_log_bytes(exchange, frame->input.overhead_bytes, 0);
    keep(exchange, bytes);
    exchange->timer.bytes +=
        frame->input.overhead_bytes + (int64_t)bytes.length;
    if (frame->input.has_ended) {
        exchange->in.end = frame->input.error
                               ? APR_FROM_OS_ERROR(frame->input.error)
                               : APR_EOF;
    }
}

static apr_status_t await_input(struct aka_exchange *exchange,
                                apr_interval_time_t timeout_us)
{
    struct aka_frame frame;

    if (!exchange->in.has_asked && exchange->in.end == APR_SUCCESS) {
        aka_child_input_ask(exchange);
    }
    while (APR_BRIGADE_EMPTY(exchange->in.arrived)) {
        if (exchange->in.end != APR_SUCCESS) {
            return exchange->in.end;
        }
        if (aka_exchange_receive(
                exchange, aka_child_timer_limit(exchange, timeout_us), &frame)
            == APR_EAGAIN) {
            return timeout_us == 0 ? APR_EAGAIN : APR_TIMEUP;
        }
    }
    return APR_SUCCESS;
}

bool aka_child_input_await(struct aka_exchange *exchange, aka_us timeout_us)
{
    return aka_child_input_unread(exchange) > 0
           || (exchange->socket < 0
                   ? await_input(exchange, timeout_us) != APR_TIMEUP
                   : aka_await(exchange->socket, POLLIN, timeout_us));
}

static apr_bucket *rest_create(struct aka_exchange *exchange)
{
    apr_bucket_alloc_t *list = exchange->c->bucket_alloc;
    apr_bucket *b = apr_bucket_alloc(sizeof *b, list);

    *b = (apr_bucket){.type = &rest_type,
                      .length = (apr_size_t)-1,
                      .start = -1,
                      .data = exchange,
                      .free = apr_bucket_free,
                      .list = list};
    APR_BUCKET_INIT(b);
    return b;
}

/* Turns `b` into what has arrived, with a new bucket for the rest behind it. */
static void take_arrived(struct aka_exchange *exchange, apr_bucket *b)
{
    apr_bucket_brigade *arrived = exchange->in.arrived;
    apr_bucket *next = APR_BRIGADE_FIRST(arrived);
    apr_off_t length = 0;

    apr_brigade_length(arrived, 0, &length);
    APR_BRIGADE_INSERT_TAIL(arrived, rest_create(exchange));
    b->type = next->type;
    b->length = next->length;
    b->start = next->start;
    b->data = next->data;
    APR_BUCKET_REMOVE(next);
    next->free(next);
    while (!APR_BRIGADE_EMPTY(arrived)) {
        next = APR_BRIGADE_LAST(arrived);
        APR_BUCKET_REMOVE(next);
        APR_BUCKET_INSERT_AFTER(b, next);
    }
    exchange->in.taken += (uint64_t)length;
    aka_child_input_ask(exchange);
}

static apr_status_t rest_read(apr_bucket *b, const char **bytes,
                              apr_size_t *length, apr_read_type_e block)
{
    struct aka_exchange *exchange = b->data;
    apr_status_t rv = exchange->in.end;

    *bytes = NULL;
    *length = 0;
    /* httpd looks for a next request, which is the gateway's to wait for. */
    if (exchange->is_over && block == APR_NONBLOCK_READ) {
        return APR_EAGAIN;
    }
    if (exchange->socket < 0) {
        apr_interval_time_t timeout_us = 0;

        if (block == APR_BLOCK_READ) {
            apr_socket_timeout_get(exchange->apr_socket, &timeout_us);
        }
        rv = await_input(exchange, timeout_us);
        if (rv == APR_TIMEUP) {
            aka_child_timer_expire(exchange);
        }
    }
    if (rv == APR_EOF) {
        aka_child_input_remind(exchange);
        apr_bucket_immortal_make(b, "", 0);
    }
    else if (rv != APR_SUCCESS) {
        return rv;
    }
    else if (exchange->socket < 0) {
        take_arrived(exchange, b);
    }
    else {
        apr_bucket_socket_make(b, exchange->apr_socket);
    }
    return apr_bucket_read(b, bytes, length, block);
}

static const apr_bucket_type_t rest_type = {
    .name = "AKA_REST",
    .num_func = 5,
    .is_metadata = APR_BUCKET_DATA,
    .destroy = apr_bucket_destroy_noop,
    .read = rest_read,
    .setaside = apr_bucket_setaside_notimpl,
    .split = apr_bucket_split_notimpl,
    .copy = apr_bucket_copy_notimpl,
};

void aka_child_input_insert(struct aka_exchange *exchange,
                            apr_bucket_brigade *bb)
{
    exchange->in.unread = bb;
    APR_BRIGADE_CONCAT(bb, exchange->in.arrived);
    APR_BRIGADE_INSERT_TAIL(bb, rest_create(exchange));
}

size_t aka_child_input_unread(const struct aka_exchange *exchange)
{
    /* Until httpd's first read, all is where it has arrived. */
    apr_bucket_brigade *bb =
        exchange->in.unread ? exchange->in.unread : exchange->in.arrived;
    size_t length = 0;

    for (apr_bucket *b = APR_BRIGADE_FIRST(bb);
         b != APR_BRIGADE_SENTINEL(bb) && b->length != (apr_size_t)-1;
         b = APR_BUCKET_NEXT(b)) {
        length += b->length;
    }
    return length;
}

struct aka_str aka_child_input_left(const struct aka_exchange *exchange)
{
    apr_size_t length = aka_child_input_unread(exchange);
    char *bytes = length > 0 ? apr_palloc(exchange->c->pool, length) : NULL;

    /* It stops at the length, and so before the bucket that would block. */
    if (bytes) {
        apr_brigade_flatten(exchange->in.unread, bytes, &length);
    }
    return (struct aka_str){bytes, length};
}
