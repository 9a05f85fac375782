/* SPDX-License-Identifier: Apache-2.0 */
/* The status handler, and our section in mod_status. */
#include "common/module.h"

#include <stdlib.h>
#include <unistd.h>

#include <apr_strings.h>
#include <http_main.h>
#include <http_protocol.h>
#include <http_request.h>
#include <mod_status.h>

#include "aka/os/clock.h"
#include "aka/os/ports.h"
#include "aka/report/advice.h"
#include "aka/report/formats.h"

#define HANDLER "adaptive-keepalive-status"
#define SHOW_CLIENTS "adaptive-keepalive-show-clients"

struct format {
    const char *parameter;
    const char *content_type;
    aka_render_fn *render;
};

/* The first is the default. */
static const struct format formats[] = {
    {"html", "text/html; charset=utf-8", aka_render_html},
    {"vhosts", "text/html; charset=utf-8", aka_render_index},
    {"json", "application/json", aka_render_json},
    {"prometheus", "text/plain; version=0.0.4; charset=utf-8",
     aka_render_prometheus},
};

/* The value of a query parameter, "" if it has none, or NULL if absent. */
static const char *parameter(request_rec *r, const char *name)
{
    const char *query = r->args ? r->args : "";

    while (*query) {
        const char *pair = ap_getword(r->pool, &query, '&');

        if (strcmp(ap_getword_nulls(r->pool, &pair, '='), name) == 0) {
            return pair;
        }
    }
    return NULL;
}

static const struct format *format_for(request_rec *r)
{
    for (size_t i = 1; i < AKA_COUNT_OF(formats); i++) {
        if (parameter(r, formats[i].parameter)) {
            return &formats[i];
        }
    }
    return &formats[0];
}

static void write_to_client(void *request, const char *text, size_t length)
{
    ap_rwrite(text, (int)length, request);
}

/* As "Require local" has it. */
static bool is_local(const request_rec *r)
{
    static const struct aka_range loopback = {{{[10] = 0xff, 0xff, 127}}, 104};
    struct aka_address address = {0};

    aka_address_from(&address, (const struct sockaddr *)&r->useragent_addr->sa);
    return apr_sockaddr_equal(r->useragent_addr, r->connection->local_addr)
           || aka_address_is_localhost(&address)
           || aka_range_contains(&loopback, &address);
}

/* Behind a proxy on this host that adds no header, everybody is local. So being
 * local alone does not give the right to see visitors' addresses and paths. */
static bool may_see_clients(const request_rec *r)
{
    return !is_local(r) || r->user
           || apr_table_get(r->subprocess_env, SHOW_CLIENTS);
}

static struct aka_snapshot *take_snapshot(request_rec *r)
{
    const struct aka_state *state = aka_module_state();
    struct aka_snapshot *snapshot =
        apr_palloc(r->pool, aka_snapshot_bytes(state));
    struct aka_observation seen = {.backlog = aka_ports_of(getpid()).backlog};

    aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE, &seen, aka_now_us());
    if (!may_see_clients(r)) {
        aka_snapshot_hide_clients(snapshot);
    }
    return snapshot;
}

/* False if the query names a virtual host that there is not. */
static bool choose_vhost(request_rec *r, struct aka_snapshot *snapshot)
{
    char *name = apr_pstrdup(r->pool, parameter(r, "vhost"));

    return !name
           || (ap_unescape_urlencoded(name) == OK
               && aka_snapshot_show_only(snapshot, name));
}

static void send_report(request_rec *r, aka_render_fn *render,
                        const struct aka_snapshot *snapshot)
{
    render(&(struct aka_writer){write_to_client, r}, snapshot);
}

static void set_headers(request_rec *r, const struct format *format)
{
    const char *refresh = parameter(r, "refresh");
    apr_int64_t seconds = refresh ? apr_atoi64(refresh) : 0;

    ap_set_content_type(r, format->content_type);
    apr_table_setn(r->headers_out, "Cache-Control", "no-store");
    apr_table_setn(r->headers_out, "X-Content-Type-Options", "nosniff");
    apr_table_setn(r->headers_out, "Content-Security-Policy",
                   "default-src 'none'; style-src 'unsafe-inline'; "
                   "img-src data:");
    if (seconds > 0) {
        apr_table_setn(r->headers_out, "Refresh",
                       apr_psprintf(r->pool, "%" APR_INT64_T_FMT, seconds));
    }
}

static int handle_status(request_rec *r)
{
    const struct format *format;
    struct aka_snapshot *snapshot;

    if (!r->handler || strcmp(r->handler, HANDLER) != 0) {
        return DECLINED;
    }
    r->allowed = AP_METHOD_BIT << M_GET;
    if (r->method_number != M_GET) {
        return r->method_number == M_OPTIONS ? DECLINED
                                             : HTTP_METHOD_NOT_ALLOWED;
    }
    snapshot = take_snapshot(r);
    if (!choose_vhost(r, snapshot)) {
        return HTTP_NOT_FOUND;
    }
    format = format_for(r);
    set_headers(r, format);
    send_report(r, format->render, snapshot);
    return OK;
}

static int extend_mod_status(request_rec *r, int flags)
{
    send_report(r,
                flags & AP_STATUS_SHORT ? aka_render_auto : aka_render_section,
                take_snapshot(r));
    return OK;
}

/* Not from a pool, which would keep what thousands of vhosts take. */
void aka_status_warn(void)
{
    const struct aka_state *state = aka_module_state();
    struct aka_snapshot *snapshot = malloc(aka_snapshot_bytes(state));
    struct aka_advice advice;

    if (!snapshot) {
        return;
    }
    aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE,
                      &(struct aka_observation){0}, aka_now_us());
    advice = aka_advice_of(snapshot);
    free(snapshot);
    ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                 "AKA0010: %s %s%s%s", advice.finding.text, advice.remedy.text,
                 *advice.rule.text ? " " : "", advice.rule.text);
}

void aka_status_register(void)
{
    ap_hook_handler(handle_status, NULL, NULL, APR_HOOK_MIDDLE);
    APR_OPTIONAL_HOOK(ap, status_hook, extend_mod_status, NULL, NULL,
                      APR_HOOK_MIDDLE);
}
