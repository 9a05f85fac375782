/* SPDX-License-Identifier: Apache-2.0 */
/* RequestReadTimeout, for HTTP/1 under TLS. On stock, mod_reqtimeout lies below
 * mod_ssl, and gives a client time for each byte of an unfinished record. Here
 * it would see only whole records, and cut slow uploads short. So this takes
 * its place, and the gateway tells it of bytes that cannot be decrypted yet. */
#include "child/exchange.h"

#include "aka/os/clock.h"
#include "common/vhost_info.h"

static bool is_ours(const struct aka_exchange *exchange)
{
    return exchange->standin && !exchange->start.is_http2;
}

void aka_child_timer_install(const struct aka_exchange *exchange)
{
    if (is_ours(exchange)) {
        ap_remove_input_filter_byhandle(exchange->c->input_filters,
                                        "reqtimeout");
    }
}

void aka_child_timer_start(struct aka_exchange *exchange, const server_rec *s,
                           enum aka_stage_name stage)
{
    if (is_ours(exchange)) {
        exchange->timer.stage = s ? &aka_vhost_info_of(s)->stages[stage] : NULL;
        exchange->timer.started_us = 0;
        exchange->timer.bytes = (int64_t)aka_child_input_unread(exchange);
    }
}

static aka_us allowed_us(const struct aka_exchange *exchange)
{
    return exchange->timer.stage && !exchange->out.is_tunnel
               ? aka_stage_allowed_us(
                   aka_vhost_info_of(exchange->c->base_server),
                   exchange->timer.stage, exchange->timer.bytes)
               : AKA_NEVER;
}

aka_us aka_child_timer_limit(struct aka_exchange *exchange, aka_us timeout_us)
{
    aka_us left_us = allowed_us(exchange);
    aka_us now_us;

    /* Between two requests, only KeepAliveTimeout counts. */
    if (timeout_us == 0 || left_us == AKA_NEVER
        || (!exchange->r && exchange->timer.bytes == 0)) {
        return timeout_us;
    }
    now_us = aka_now_us();
    if (exchange->timer.started_us == 0) {
        exchange->timer.started_us = now_us;
    }
    left_us = aka_max(left_us - (now_us - exchange->timer.started_us), 1);
    return timeout_us < 0 ? left_us : aka_min(left_us, timeout_us);
}

void aka_child_timer_expire(const struct aka_exchange *exchange)
{
    conn_rec *c = exchange->c;

    if (allowed_us(exchange) != AKA_NEVER) {
        ap_log_cerror(APLOG_MARK, APLOG_INFO, 0, c,
                      "AKA0059: the request has not come in time");
        apr_table_setn(c->notes, "short-lingering-close", "1");
        c->keepalive = AP_CONN_CLOSE;
    }
}
