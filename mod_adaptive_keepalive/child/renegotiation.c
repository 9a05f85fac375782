/* SPDX-License-Identifier: Apache-2.0 */
/* The configuration does not show what an .htaccess file asks of TLS, and a
 * stand-in cannot renegotiate. mod_ssl then refuses the request before any
 * handler has run. That refusal becomes a redirect to the same URL, and the
 * address is direct from then on. A request for another server than that of its
 * handshake may need one too. That is the client's own doing, and so sends only
 * that client direct. */
#include "child/exchange.h"

#include <http_core.h>
#include <http_protocol.h>
#include <http_request.h>
#include <util_filter.h>

#include "aka/os/clock.h"
#include "child/http2.h"
#include "common/endpoint.h"

static ap_filter_rec_t *filter_handle;

static bool was_refused(const request_rec *r)
{
    return apr_table_get(r->notes, "ssl-renegotiate-forbidden") != NULL;
}

static void go_direct(const request_rec *r)
{
    r->connection->keepalive = AP_CONN_CLOSE;
    if (!aka_standin_is_of(aka_exchange_of(r->connection)->standin,
                           r->server)) {
        aka_endpoint_send_client_direct(r->connection, aka_now_us());
    }
    else if (aka_endpoint_send_all_direct(
                 r->connection, "a request has needed a TLS renegotiation")) {
        ap_log_rerror(APLOG_MARK, APLOG_NOTICE, 0, r,
                      "AKA0054: %s needs a TLS renegotiation, so connections "
                      "to this address go direct until the next restart",
                      ap_escape_logitem(r->pool, r->uri));
    }
}

static void redirect(request_rec *r, request_rec *first)
{
    const char *uri = first->unparsed_uri;

    r->status = HTTP_TEMPORARY_REDIRECT;
    r->status_line = NULL;
    apr_table_setn(r->headers_out, "Location",
                   *uri == '/' ? ap_construct_url(r->pool, uri, first) : uri);
    apr_table_setn(r->headers_out, "Cache-Control", "no-store");
}

static apr_status_t filter(ap_filter_t *f, apr_bucket_brigade *bb)
{
    const struct aka_exchange *exchange = f->ctx;
    request_rec *first = f->r;
    bool is_refused = was_refused(first);

    while (first->prev) {
        first = first->prev;
        is_refused |= was_refused(first);
    }
    if (is_refused) {
        go_direct(first);
    }
    if ((is_refused || exchange->has_refused_subrequest)
        && f->r->status == HTTP_FORBIDDEN) {
        redirect(f->r, first);
        aka_http2_require_http1(f->c);
    }
    ap_remove_output_filter(f);
    return ap_pass_brigade(f->next, bb);
}

/* mod_dir passes a refusal of its index file on as the request's own. */
static apr_status_t check_subrequest(void *request)
{
    const request_rec *r = request;
    struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (exchange && was_refused(r)) {
        exchange->has_refused_subrequest = true;
        go_direct(r);
    }
    return APR_SUCCESS;
}

/* Satisfy any overrules a refusal, which it cannot do to a renegotiation. */
static int fixups(request_rec *r)
{
    const struct aka_exchange *exchange = aka_exchange_of(r->connection);

    return exchange && exchange->standin && was_refused(r) ? HTTP_FORBIDDEN
                                                           : DECLINED;
}

static int create_request(request_rec *r)
{
    struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (!exchange || !exchange->standin || r->prev) {
        return OK;
    }
    if (r->main) {
        apr_pool_cleanup_register(r->pool, r, check_subrequest,
                                  apr_pool_cleanup_null);
    }
    else {
        ap_add_output_filter_handle(filter_handle, exchange, r, r->connection);
    }
    return OK;
}

void aka_renegotiation_register(void)
{
    /* A protocol filter outlives errors and internal redirects. It is added
     * before HTTP_HEADER is, which puts it above. */
    filter_handle = ap_register_output_filter("AKA_RENEGOTIATION", filter, NULL,
                                              AP_FTYPE_PROTOCOL);
    ap_hook_fixups(fixups, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_create_request(create_request, NULL, NULL, APR_HOOK_LAST);
}
