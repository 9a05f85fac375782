/* SPDX-License-Identifier: Apache-2.0 */
/* Makes the plan for a connection as each response starts. */
#include "direct/mpm.h"

#include <apr_strings.h>
#include <http_protocol.h>
#include <http_request.h>
#include <util_filter.h>

static ap_filter_rec_t *body_filter_handle;
static ap_filter_rec_t *plan_filter_handle;

static apr_status_t body_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                ap_input_mode_t mode, apr_read_type_e block,
                                apr_off_t bytes)
{
    struct aka_direct *conn = f->ctx;
    apr_status_t rv = ap_get_brigade(f->next, bb, mode, block, bytes);

    if (rv == APR_SUCCESS && !APR_BRIGADE_EMPTY(bb)
        && APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb))) {
        conn->may_be_sending = false;
    }
    return rv;
}

/* This also runs for each internal redirect, which drops the body filter. */
static int post_read_request(request_rec *r)
{
    struct aka_direct *conn = aka_direct_of(r->connection);

    if (!conn) {
        return DECLINED;
    }
    if (!r->prev && r->connection->keepalives == 0) {
        aka_connection_set_up(&conn->core, aka_now_us());
    }
    if (!r->prev) {
        /* A connection whose server is Off has had no wait of ours. */
        aka_connection_settle(&conn->core, AKA_END_REQUEST, conn->woke_us);
        conn->traits = aka_request_traits(r, &conn->agent);
        conn->may_be_sending = ap_request_has_body(r);
    }
    if (conn->may_be_sending) {
        ap_add_input_filter_handle(body_filter_handle, conn, r, r->connection);
    }
    return DECLINED;
}

/* A balancer that speaks the PROXY protocol may only forward TCP, and then the
 * browser itself sees a close. But it may as well pool connections, so its
 * clients are protected unless AdaptiveKeepAliveProtect is none. */
static unsigned late_traits(const request_rec *r, const struct aka_direct *conn)
{
    bool only_forwards =
        conn->has_proxy_protocol
        && aka_settings_protects_none(&aka_config_of(r->server)->settings);

    return aka_response_traits(r) & ~(only_forwards ? AKA_TRAIT_PROXIED : 0U);
}

/* httpd heeds the first Connection header, and `Header always` comes first. */
static bool says_close(const request_rec *r)
{
    const char *out = apr_table_get(r->err_headers_out, "Connection");

    out = out ? out : apr_table_get(r->headers_out, "Connection");
    return ap_find_token(r->pool, out, "close")
           || ap_find_token(r->pool, apr_table_get(r->headers_in, "Connection"),
                            "close");
}

/* A forecast of ap_set_keepalive(), which runs later and decides. The forecast
 * keeps httpd's own closes from being counted as ours. */
static bool keeps_alive(const request_rec *r, unsigned traits)
{
    const conn_rec *c = r->connection;
    const server_rec *s = r->server;

    return s->keep_alive && s->keep_alive_timeout > 0
           && c->keepalive != AP_CONN_CLOSE
           && (s->keep_alive_max == 0 || c->keepalives < s->keep_alive_max)
           && !ap_status_drops_connection(r->status)
           && (r->proto_num >= HTTP_VERSION(1, 1)
               || (traits & AKA_TRAIT_KEEP_ALIVE))
           && !says_close(r)
           && (!apr_table_get(r->subprocess_env, "nokeepalive")
               || apr_table_get(r->headers_in, "Via"))
           && !aka_child_is_stopping();
}

static aka_us stock_timeout_us(const request_rec *r)
{
    const server_rec *s = r->server->keep_alive_timeout_set
                              ? r->server
                              : r->connection->base_server;

    return s->keep_alive_timeout;
}

/* Setting c->keepalive instead would also turn chunking off, and then a client
 * could not tell a complete body from one cut short. Some clients, such as
 * Java's, miss a close that is one of several tokens. A 426 has to name the
 * protocol that it wants. */
void aka_announce_close(request_rec *r)
{
    apr_table_t *const tables[] = {r->headers_out, r->err_headers_out};

    for (size_t i = 0; i < AKA_COUNT_OF(tables); i++) {
        apr_table_unset(tables[i], "Connection");
        apr_table_unset(tables[i], "Keep-Alive");
        if (r->status != HTTP_UPGRADE_REQUIRED) {
            apr_table_unset(tables[i], "Upgrade");
        }
    }
    apr_table_setn(r->headers_out, "Connection", "close");
}

static void note_plan(request_rec *r, const struct aka_connection *core)
{
    static const char *const plans[] = {
        [AKA_PLAN_STOCK] = "left to httpd",
        [AKA_PLAN_EXPIRE] = "closed at the learned timeout",
        [AKA_PLAN_ON_DEMAND] = "may be reclaimed after the learned timeout",
        [AKA_PLAN_ANNOUNCE] =
            "closed after this response, as workers are short",
    };
    const char *client = aka_client_name(aka_connection_client(core));
    const char *timeout_ms =
        apr_ltoa(r->pool, (long)(aka_connection_guaranteed_us(core) / AKA_MS));

    apr_table_setn(r->notes, "aka-class", client);
    apr_table_setn(r->notes, "aka-timeout-ms", timeout_ms);
    ap_log_rerror(APLOG_MARK, APLOG_DEBUG, 0, r,
                  "AKA0012: class %s, timeout %s ms: %s", client, timeout_ms,
                  plans[aka_connection_plan(core)]);
}

static void make_plan(request_rec *r, struct aka_direct *conn)
{
    const struct aka_server_config *config = aka_config_of(r->server);
    const struct aka_response response = {
        .settings = &config->settings,
        .vhost = config->vhost,
        .traits = conn->traits | late_traits(r, conn),
        .ceiling_us = stock_timeout_us(r),
        .keeps_alive = keeps_alive(r, conn->traits),
        .place = r->status == HTTP_SWITCHING_PROTOCOLS ? AKA_PLACE_ANY
                                                       : aka_child.ops->place(),
    };
    aka_us now_us = aka_now_us();

    aka_direct_tick(conn, now_us);
    if (aka_connection_respond(&conn->core, &response, now_us)
        == AKA_PLAN_ANNOUNCE) {
        aka_announce_close(r);
    }
    aka_keep_alive_header_limit(
        r, aka_connection_advertised_us(&conn->core, now_us));
    conn->may_be_sending |= ap_status_drops_connection(r->status);
    if (config->settings.mode != AKA_MODE_OFF) {
        note_plan(r, &conn->core);
    }
}

static apr_status_t plan_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct aka_direct *conn = aka_direct_of(f->c);

    if (conn) {
        make_plan(f->r, conn);
    }
    ap_remove_output_filter(f);
    return ap_pass_brigade(f->next, bb);
}

static int create_request(request_rec *r)
{
    struct aka_direct *conn = aka_direct_of(r->connection);

    if (conn && !r->main && !r->prev) {
        ap_add_output_filter_handle(plan_filter_handle, NULL, r, r->connection);
    }
    return OK;
}

void aka_response_register(void)
{
    /* Just above HTTP_IN, which ends a body with an EOS bucket. */
    body_filter_handle = ap_register_input_filter(
        "AKA_BODY", body_filter, NULL, (ap_filter_type)(AP_FTYPE_PROTOCOL - 1));
    /* A protocol filter outlives errors and internal redirects. It is added
     * before HTTP_HEADER is, which puts it above. */
    plan_filter_handle = ap_register_output_filter("AKA_PLAN", plan_filter,
                                                   NULL, AP_FTYPE_PROTOCOL);
    ap_hook_create_request(create_request, NULL, NULL, APR_HOOK_LAST);
    /* First, to see the headers before mod_remoteip and others edit them. */
    ap_hook_post_read_request(post_read_request, NULL, NULL,
                              APR_HOOK_REALLY_FIRST);
}
