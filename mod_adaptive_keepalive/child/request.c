/* SPDX-License-Identifier: Apache-2.0 */
/* Where httpd's own loop would wait for the next request, this one gives the
 * connection back to the gateway. */
#include "child/exchange.h"

#include <apr_strings.h>
#include <http_core.h>
#include <http_protocol.h>
#include <http_request.h>
#include <scoreboard.h>
#include <util_filter.h>

#include "aka/policy/client.h"
#include "aka/runtime/promise.h"
#include "child/http2.h"
#include "common/child.h"
#include "common/vhost_info.h"
#include "direct/connection.h"

static ap_filter_rec_t *promise_filter_handle;
static ap_filter_rec_t *close_filter_handle;
static struct aka_agent_cache last_agent;

static aka_us keep_alive_us(const conn_rec *c, const server_rec *s)
{
    return (s->keep_alive_timeout_set ? s : c->base_server)->keep_alive_timeout;
}

/* A module that leaves notes on a connection expects to find them again. */
static bool keeps_child(const struct aka_exchange *exchange)
{
    return exchange->keeps_child || aka_gateways.has_single_use_children
           || !apr_is_empty_table(exchange->c->notes);
}

/* A request that was written by hand often lacks "Connection: close", and its
 * script reads until the server closes all the same. */
static bool may_read_until_close(const struct aka_exchange *exchange,
                                 const request_rec *r)
{
    return exchange->start.keepalives == 0 && !exchange->start.is_http2
           && !(exchange->traits & AKA_TRAIT_PROXIED)
           && !apr_table_get(r->headers_in, "Connection")
           && !apr_table_get(r->headers_in, "User-Agent");
}

/* As when a script has died halfway. Only the close tells its client. */
static bool is_cut_short(const request_rec *r)
{
    const char *length = apr_table_get(r->headers_out, "Content-Length");

    return length && !r->header_only && !AP_STATUS_IS_HEADER_ONLY(r->status)
           && r->bytes_sent < apr_atoi64(length);
}

/* A gateway keeps its promises after a restart. So that old ones do not pile
 * up, none is longer than the time since the restart before last. */
static aka_us longest_promise_us(aka_us now_us)
{
    aka_us then_us = AKA_LOAD(&aka_gateways.slots.head->restarts_us[1]);

    return then_us == 0 ? AKA_NEVER
                        : aka_since(then_us, now_us) / AKA_SECOND * AKA_SECOND;
}

/* Settles, once for each response, how long the connection is kept after it. */
static aka_us promise_us(struct aka_exchange *exchange, const request_rec *r)
{
    const struct aka_server_config *config = aka_config_of(r->server);
    const struct aka_start *start = &exchange->start;
    aka_us least_us = keep_alive_us(r->connection, r->server);
    struct aka_address peer = {0};
    struct aka_address local = {0};

    if (exchange->promised_us != 0) {
        return exchange->promised_us;
    }
    exchange->traits |= aka_response_traits(r);
    exchange->keeps_child |= (exchange->traits & AKA_TRAIT_STOCK) != 0;
    aka_address_from(&peer, &start->peer.any);
    aka_address_from(&local, &start->local.any);
    exchange->promised_us =
        keeps_child(exchange) || may_read_until_close(exchange, r)
            ? least_us
            : aka_promise_us(aka_module_state(),
                             &(struct aka_promise_case){
                                 .settings = &config->settings,
                                 .vhost = config->vhost,
                                 .least_us = least_us,
                                 .traits = exchange->traits
                                           | (aka_address_equals(&peer, &local)
                                                  ? AKA_TRAIT_SAME_HOST
                                                  : 0),
                                 .peer = &peer,
                                 .spare_us = start->spare_us,
                                 .number = (uint64_t)start->sent_us});
    exchange->promised_us =
        aka_min(exchange->promised_us,
                aka_max(longest_promise_us(start->sent_us), least_us));
    return exchange->promised_us;
}

static apr_status_t promise_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    aka_us promised_us = promise_us(f->ctx, f->r);

    if (promised_us != keep_alive_us(f->c, f->r->server)) {
        aka_keep_alive_header_set(f->r, bb, promised_us);
    }
    ap_remove_output_filter(f);
    return ap_pass_brigade(f->next, bb);
}

/* How the status begins with which the server would switch protocols, or NULL.
 * h2c is offered by some clients unasked, and never taken up under prefork. */
static const char *tunnel_status(const request_rec *r)
{
    const char *upgrade = apr_table_get(r->headers_in, "Upgrade");

    if (r->method_number == M_CONNECT) {
        return "2";
    }
    return upgrade && ap_cstr_casecmp(upgrade, "h2c") != 0 ? "101" : NULL;
}

static apr_status_t close_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    if (f->r->status != HTTP_SWITCHING_PROTOCOLS) {
        aka_announce_close(f->r);
    }
    ap_remove_output_filter(f);
    return ap_pass_brigade(f->next, bb);
}

static int create_request(request_rec *r)
{
    struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (exchange && exchange->start.must_close && !r->main && !r->prev) {
        ap_add_output_filter_handle(close_filter_handle, NULL, r,
                                    r->connection);
    }
    return OK;
}

static int post_read_request(request_rec *r)
{
    struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (!exchange || r->prev) {
        return DECLINED;
    }
    exchange->r = r;
    exchange->may_be_duplex = apr_table_get(r->headers_in, "Transfer-Encoding");
    aka_child_timer_start(exchange,
                          r->method_number == M_CONNECT ? NULL : r->server,
                          AKA_STAGE_BODY);
    /* Only a client that names keep-alive is sent that header. */
    if (apr_table_get(r->headers_in, "Connection")) {
        ap_add_output_filter_handle(promise_filter_handle, exchange, r,
                                    r->connection);
    }
    /* Anyone can send a token. Only the server's answer shows NTLM in use. */
    exchange->traits =
        aka_request_traits(r, &last_agent) & ~(unsigned)AKA_TRAIT_STOCK;
    r->request_time -= exchange->start.reading_us;
    exchange->start.reading_us = 0;
    exchange->out.tunnel_status = tunnel_status(r);
    if (exchange->out.tunnel_status) {
        /* Its module will poll the socket. */
        aka_child_input_ask(exchange);
    }
    return DECLINED;
}

/* httpd has read the Expect header by now, and no body yet. */
static int skip_continue(request_rec *r, int is_lookup)
{
    struct aka_exchange *exchange = aka_exchange_of(r->connection);

    (void)is_lookup;
    if (exchange && exchange->start.has_continued) {
        exchange->start.has_continued = false;
        r->expecting_100 = 0;
    }
    return DECLINED;
}

static int log_transaction(request_rec *r)
{
    const conn_rec *c = r->connection;
    struct aka_exchange *exchange = aka_exchange_of(c);
    bool is_kept;
    aka_us promised_us;

    if (!exchange) {
        return DECLINED;
    }
    while (r->next) {
        r = r->next;
    }
    is_kept = c->keepalive == AP_CONN_KEEPALIVE || exchange->start.is_http2;
    promised_us = promise_us(exchange, r);
    if (!exchange->start.is_http2 && is_cut_short(r)) {
        promised_us = exchange->promised_us = keep_alive_us(c, r->server);
    }
    apr_table_setn(r->notes, "aka-class",
                   exchange->keeps_child ? aka_client_name(AKA_CLIENT_STOCK)
                                         : "held");
    apr_table_setn(
        r->notes, "aka-timeout-ms",
        apr_ltoa(r->pool, is_kept ? (long)(promised_us / AKA_MS) : 0));
    if (exchange->was_let_go) {
        apr_table_setn(r->notes, "aka-let-go", "1");
    }
    return DECLINED;
}

static void flush(conn_rec *c)
{
    apr_bucket_brigade *bb = apr_brigade_create(c->pool, c->bucket_alloc);

    ap_fflush(c->output_filters, bb);
    apr_brigade_destroy(bb);
}

/* Returns whether the connection is kept. */
static bool serve_one(struct aka_exchange *exchange, struct aka_frame *end)
{
    conn_rec *c = exchange->c;
    request_rec *r;

    exchange->is_over = false;
    exchange->was_let_go = false;
    exchange->promised_us = 0;
    exchange->out.tunnel_status = NULL;
    aka_child_timer_start(exchange, c->base_server, AKA_STAGE_HEAD);
    r = exchange->start.is_http2 ? aka_http2_read_request(c)
                                 : ap_read_request(c);
    if (r) {
        end->end.responses++;
        exchange->vhost = aka_vhost_info_of(r->server)->index;
        end->end.timeout_us = keep_alive_us(c, r->server);
    }
    if (r && r->status == HTTP_OK) {
        ap_update_child_status(c->sbh, SERVER_BUSY_WRITE, r);
        ap_process_request(r);
    }
    /* httpd's own filter keeps a response back for a request that follows. */
    if (!exchange->is_over) {
        flush(c);
    }
    return r && c->keepalive == AP_CONN_KEEPALIVE && !c->aborted;
}

static bool needs_child(const struct aka_exchange *exchange)
{
    return keeps_child(exchange)
           || aka_child_input_unread(exchange) > AKA_FRAME_DATA_MAX;
}

/* Whether the next request has come while this child waited for it. */
static bool stays(struct aka_exchange *exchange, const struct aka_frame *end)
{
    if (aka_gateways.stay_us == 0 || aka_child_is_stopping()) {
        return false;
    }
    ap_update_child_status(exchange->c->sbh, SERVER_BUSY_KEEPALIVE, NULL);
    aka_child_timer_start(exchange, NULL, AKA_STAGE_HEAD);
    return aka_child_input_await(
               exchange, aka_min(aka_gateways.stay_us, end->end.timeout_us))
           && !aka_child_is_stopping();
}

static enum aka_then way_to_close(const conn_rec *c, const apr_socket_t *socket)
{
    /* mod_proxy_fdpass gives the socket away, and leaves a dummy. */
    if (c->aborted || ap_get_conn_socket((conn_rec *)c) != socket) {
        return AKA_THEN_DROP;
    }
    return apr_table_get(c->notes, "short-lingering-close")
               ? AKA_THEN_CLOSE_SOON
               : AKA_THEN_CLOSE;
}

void aka_request_serve(struct aka_exchange *exchange, struct aka_frame *end)
{
    conn_rec *c = exchange->c;
    apr_socket_t *socket = exchange->apr_socket;
    bool is_kept;

    if (!exchange->out.filter) {
        aka_child_output_start(exchange);
    }
    aka_child_timer_install(exchange);
    ap_update_child_status_from_conn(c->sbh, SERVER_BUSY_READ, c);
    while ((is_kept = serve_one(exchange, end))
           && (needs_child(exchange) || stays(exchange, end))) {
        if (aka_child_is_stopping() || aka_work_is_disowned()) {
            is_kept = false;
            break;
        }
        ap_update_child_status(c->sbh, SERVER_BUSY_KEEPALIVE, NULL);
        apr_socket_timeout_set(socket, end->end.timeout_us);
    }
    /* An HTTP/2 connection outlives any stream, and has a use for the memo. */
    is_kept |=
        exchange->start.is_http2 && aka_child_input_unread(exchange) == 0;
    end->end.then = is_kept ? AKA_THEN_KEEP : way_to_close(c, socket);
    end->end.keepalives = (uint32_t)c->keepalives;
    end->end.traits = exchange->traits;
    end->end.promised_us = exchange->promised_us;
}

void aka_request_register(void)
{
    aka_http2_request_register();
    promise_filter_handle = ap_register_output_filter(
        "AKA_PROMISE", promise_filter, NULL, AP_FTYPE_TRANSCODE);
    /* It is added before HTTP_HEADER is, which puts it above. */
    close_filter_handle = ap_register_output_filter("AKA_CLOSE", close_filter,
                                                    NULL, AP_FTYPE_PROTOCOL);
    ap_hook_create_request(create_request, NULL, NULL, APR_HOOK_LAST);
    /* First, to see the headers before mod_remoteip and others edit them. */
    ap_hook_post_read_request(post_read_request, NULL, NULL,
                              APR_HOOK_REALLY_FIRST);
    ap_hook_quick_handler(skip_continue, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_log_transaction(log_transaction, NULL, NULL, APR_HOOK_REALLY_FIRST);
}
