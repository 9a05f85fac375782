/* Makes the plan for a connection as each response starts. */
#include "connection.h"

#include <apr_strings.h>
#include <http_protocol.h>
#include <http_request.h>
#include <util_filter.h>

#define OPT_OUT_VARIABLE "no-adaptive-keepalive"

static ap_filter_rec_t *body_filter_handle;
static ap_filter_rec_t *plan_filter_handle;

static unsigned traits_of(const apr_table_t *headers)
{
    const apr_array_header_t *array = apr_table_elts(headers);
    const apr_table_entry_t *entries = (const apr_table_entry_t *)array->elts;
    unsigned traits = 0;

    for (int i = 0; i < array->nelts; i++) {
        if (entries[i].key && entries[i].val) {
            traits |= aka_header_traits(entries[i].key, strlen(entries[i].key),
                                        entries[i].val, strlen(entries[i].val));
        }
    }
    return traits;
}

static apr_status_t body_filter(ap_filter_t *f, apr_bucket_brigade *bb,
                                ap_input_mode_t mode, apr_read_type_e block,
                                apr_off_t bytes)
{
    struct aka_connection *conn = f->ctx;
    apr_status_t rv = ap_get_brigade(f->next, bb, mode, block, bytes);

    if (rv == APR_SUCCESS && !APR_BRIGADE_EMPTY(bb)
        && APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb))) {
        conn->body_unread = false;
    }
    return rv;
}

/* Browsers open connections ahead of need. Those count as no slower than the
 * slowest handshake. */
static void note_setup(struct aka_connection *conn)
{
    aka_us now_us = aka_now_us();

    aka_pressure_note_cost(&conn->tenancy.pool.head->pressure, AKA_COST_SETUP,
                           aka_min(now_us - conn->opened_us, AKA_SECOND),
                           now_us);
}

/* This also runs for each internal redirect, which drops the body filter. */
static int post_read_request(request_rec *r)
{
    struct aka_connection *conn = aka_connection_of(r->connection);

    if (!conn) {
        return DECLINED;
    }
    if (!r->prev && r->connection->keepalives == 0) {
        note_setup(conn);
    }
    if (!r->prev) {
        conn->traits =
            traits_of(r->headers_in)
            | (r->method_number == M_GET ? AKA_TRAIT_SAFE_METHOD : 0);
        conn->body_unread = ap_request_has_body(r);
    }
    if (conn->body_unread) {
        ap_add_input_filter_handle(body_filter_handle, conn, r, r->connection);
    }
    return DECLINED;
}

/* What only shows once the other modules have had their turn. */
static unsigned late_traits(const request_rec *r)
{
    unsigned traits = 0;

    if (r->useragent_addr != r->connection->client_addr) {
        traits |= AKA_TRAIT_PROXIED;
    }
    if (r->status == HTTP_UNAUTHORIZED
        || r->status == HTTP_PROXY_AUTHENTICATION_REQUIRED) {
        traits |= (traits_of(r->headers_out) | traits_of(r->err_headers_out))
                  & AKA_TRAIT_STOCK;
    }
    for (; r; r = r->prev) {
        if (apr_table_get(r->subprocess_env, OPT_OUT_VARIABLE)) {
            traits |= AKA_TRAIT_STOCK;
        }
    }
    return traits;
}

static bool says_close(const request_rec *r, const apr_table_t *headers)
{
    return ap_find_token(r->pool, apr_table_get(headers, "Connection"),
                         "close");
}

/* A forecast of ap_set_keepalive(), which has yet to run and has the last
 * word. It keeps httpd's own closes from being counted as ours. */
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
           && !says_close(r, r->headers_in) && !says_close(r, r->headers_out)
           && (!apr_table_get(r->subprocess_env, "nokeepalive")
               || apr_table_get(r->headers_in, "Via"));
}

static aka_us stock_timeout_us(const request_rec *r)
{
    const server_rec *s = r->server->keep_alive_timeout_set
                              ? r->server
                              : r->connection->base_server;

    return s->keep_alive_timeout;
}

/* Setting c->keepalive instead would also turn chunking off, and then a client
 * could not tell a complete body from one cut short. httpd heeds the first
 * Connection header, and those of `Header always` come first. */
static void announce_close(request_rec *r)
{
    apr_table_t *headers = apr_table_get(r->err_headers_out, "Connection")
                               ? r->err_headers_out
                               : r->headers_out;

    apr_table_mergen(headers, "Connection", "close");
}

static void note_plan(request_rec *r, const struct aka_tenancy *tenancy)
{
    static const char *const plans[] = {
        [AKA_PLAN_STOCK] = "left to httpd",
        [AKA_PLAN_EXPIRE] = "closed at the learned timeout",
        [AKA_PLAN_ON_DEMAND] = "may be reclaimed after the learned timeout",
        [AKA_PLAN_ANNOUNCE] =
            "closed after this response, as workers are short",
    };
    const char *client = aka_client_name(tenancy->client);
    const char *timeout_ms =
        apr_ltoa(r->pool, (long)(tenancy->timeout_us / AKA_MS));

    apr_table_setn(r->notes, "aka-class", client);
    apr_table_setn(r->notes, "aka-timeout-ms", timeout_ms);
    ap_log_rerror(APLOG_MARK, APLOG_DEBUG, 0, r, "class %s, timeout %s ms: %s",
                  client, timeout_ms, plans[tenancy->plan]);
}

static void make_plan(request_rec *r, struct aka_connection *conn)
{
    const struct aka_server_config *config = aka_config_of(r->server);
    struct aka_tenancy *tenancy = &conn->tenancy;
    struct aka_response response = {
        .settings = &config->settings,
        .learner = config->learner,
        .traits = conn->traits | late_traits(r),
        .ceiling_us = stock_timeout_us(r),
        .keeps_alive = keeps_alive(r, conn->traits),
        .room =
            aka_reaper_is_running() ? aka_reaper_room(conn) : AKA_ROOM_BY_POOL,
    };
    enum aka_plan plan;

    aka_connection_tick(r->connection, conn, aka_now_us());
    aka_tenancy_occupy(tenancy, AKA_LOAD(&conn->host->pid));
    plan = aka_tenancy_respond(tenancy, &response);
    conn->answered = true;
    conn->well_formed = !ap_status_drops_connection(r->status);

    if (plan == AKA_PLAN_ANNOUNCE) {
        announce_close(r);
    }
    else if (plan != AKA_PLAN_STOCK) {
        aka_promise_attach(r, tenancy);
    }
    if (config->settings.mode != AKA_MODE_OFF) {
        note_plan(r, tenancy);
    }
}

static apr_status_t plan_filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    make_plan(f->r, f->ctx);
    ap_remove_output_filter(f);
    return ap_pass_brigade(f->next, bb);
}

static int create_request(request_rec *r)
{
    struct aka_connection *conn = aka_connection_of(r->connection);

    if (conn && !r->main && !r->prev) {
        ap_add_output_filter_handle(plan_filter_handle, conn, r, r->connection);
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
