/* SPDX-License-Identifier: Apache-2.0 */
/* Builds a request from a stream's fields. libnghttp2 has checked their form in
 * the gateway, and httpd's own checks of the target and the host follow here.
 */
#include "child/http2.h"

#include <apr_optional.h>
#include <apr_strings.h>
#include <http_core.h>
#include <http_protocol.h>
#include <http_request.h>

#include "child/exchange.h"

/* mod_http2's, by which %{HTTP2} and other modules tell the protocol.
 * Distributions package its header apart, or not at all. */
APR_DECLARE_OPTIONAL_FN(int, http2_is_h2, (conn_rec *));
APR_DECLARE_OPTIONAL_FN(char *, http2_var_lookup,
                        (apr_pool_t *, server_rec *, conn_rec *, request_rec *,
                         char *));

struct request_head {
    const char *method;
    const char *scheme;
    const char *authority;
    const char *path;
    int status; /* with which it is refused, or 0 */
};

/* A child has one stream at a time. */
static struct {
    const conn_rec *c;
    struct aka_http2_head head;
    struct aka_http2_response *response;
} current;

static APR_OPTIONAL_FN_TYPE(http2_is_h2) * their_is_h2;
static APR_OPTIONAL_FN_TYPE(http2_var_lookup) * their_var_lookup;

static const char *const variable_names[] = {
    "HTTP2",        "H2PUSH",       "H2_PUSH",      "H2_PUSHED",
    "H2_PUSHED_ON", "H2_STREAM_ID", "H2_STREAM_TAG"};

static char *variable(apr_pool_t *pool, const char *name)
{
    if (strcmp(name, "HTTP2") == 0) {
        return "on";
    }
    if (strcmp(name, "H2PUSH") == 0 || strcmp(name, "H2_PUSH") == 0) {
        return "off";
    }
    if (strcmp(name, "H2_STREAM_ID") == 0) {
        return apr_ltoa(pool, (long)current.head.stream_id);
    }
    if (strcmp(name, "H2_STREAM_TAG") == 0) {
        return apr_psprintf(pool, "%u-%u-%u", current.head.gateway_id,
                            current.head.connection_id, current.head.stream_id);
    }
    return "";
}

static void refuse(struct request_head *request, request_rec *r, int status,
                   const char *directive)
{
    if (!request->status) {
        request->status = status;
        ap_log_cerror(APLOG_MARK, APLOG_INFO, 0, r->connection,
                      "AKA0070: an HTTP/2 request exceeds %s", directive);
    }
}

static void take_pseudo_field(struct request_head *request, request_rec *r,
                              struct aka_field field)
{
    const char **place = aka_str_is(field.name, ":method")   ? &request->method
                         : aka_str_is(field.name, ":scheme") ? &request->scheme
                         : aka_str_is(field.name, ":authority")
                             ? &request->authority
                         : aka_str_is(field.name, ":path") ? &request->path
                                                           : NULL;

    if (field.value.length > current.head.limits.line_bytes) {
        refuse(request, r, HTTP_REQUEST_URI_TOO_LARGE, "LimitRequestLine");
    }
    else if (place) {
        *place = apr_pstrmemdup(r->pool, field.value.text, field.value.length);
    }
}

static void take_fields(struct request_head *request, request_rec *r,
                        struct aka_str fields)
{
    const char *exceeded = aka_http2_fields_read(r->headers_in, fields,
                                                 &current.head.limits, false);
    struct aka_field field;

    while (aka_field_next(&fields, &field) && aka_str_starts(field.name, ":")) {
        take_pseudo_field(request, r, field);
    }
    if (exceeded) {
        refuse(request, r, HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, exceeded);
    }
    if (current.head.is_truncated) {
        refuse(request, r, HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE,
               "the most that the gateway keeps of its fields");
    }
    if (request->authority) {
        apr_table_setn(r->headers_in, "Host", request->authority);
    }
}

static bool is_tunnel(const struct request_head *request)
{
    return request->method && strcmp(request->method, "CONNECT") == 0;
}

static const char *target_of(struct request_head *request, request_rec *r)
{
    const char *host = apr_table_get(r->headers_in, "Host");

    if (is_tunnel(request) && host) {
        return host;
    }
    if (!request->path) {
        return "/";
    }
    if (request->status || !request->scheme
        || ap_cstr_casecmp(request->scheme, "https") == 0
        || ap_cstr_casecmp(request->scheme, "http") == 0) {
        return request->path;
    }
    /* After a host's name, any other start would become part of that name. */
    if (request->path[0] != '/') {
        request->status = HTTP_BAD_REQUEST;
        return request->path;
    }
    return apr_pstrcat(r->pool, request->scheme, "://", host, request->path,
                       NULL);
}

/* Returns 0, or the status with which the request is refused. */
static int check(struct request_head *request, request_rec *r)
{
    const char *target = target_of(request, r);
    bool is_valid;

    r->the_request =
        apr_pstrcat(r->pool, request->method ? request->method : "GET", " ",
                    target, " HTTP/2.0", NULL);
    is_valid = ap_parse_request_line(r)
               && (request->status || ap_check_request_header(r));
    r->per_dir_config = r->server->lookup_defaults;
    apr_socket_timeout_set(ap_get_conn_socket(r->connection),
                           r->server->timeout);
    if (request->status || !is_valid) {
        int status = request->status ? request->status : r->status;

        /* Or ap_die() would take this for an error within an error. */
        r->status = HTTP_OK;
        return status;
    }
#if AP_MODULE_MAGIC_AT_LEAST(20120211, 121)
    return ap_post_read_request(r);
#else
    return ap_run_post_read_request(r);
#endif
}

static void answer_refused(request_rec *r, int status)
{
    conn_rec *c = r->connection;
    apr_bucket_brigade *bb = apr_brigade_create(c->pool, c->bucket_alloc);

    ap_die(status, r);
    APR_BRIGADE_INSERT_TAIL(bb, ap_bucket_eor_create(c->bucket_alloc, r));
    ap_pass_brigade(c->output_filters, bb);
    apr_brigade_cleanup(bb);
}

static apr_status_t forget(void *unused)
{
    (void)unused;
    current.c = NULL;
    return APR_SUCCESS;
}

request_rec *aka_http2_read_request(conn_rec *c)
{
    struct request_head request = {0};
    struct aka_str fields;
    struct aka_http2_body *body =
        aka_http2_body_open(c, &current.head, &fields);
    request_rec *r;
    int status;

    if (!body) {
        c->aborted = 1;
        return NULL;
    }
    current.c = c;
    apr_pool_cleanup_register(c->pool, NULL, forget, apr_pool_cleanup_null);
    /* The log counts what came on the wire, in the place of the record. */
    aka_exchange_log_bytes(aka_exchange_of(c),
                           (apr_off_t)current.head.wire_bytes
                               - (apr_off_t)(sizeof(struct aka_record)
                                             + sizeof current.head
                                             + fields.length),
                           0);
    /* httpd then reads no body of a request that it refuses. */
    c->keepalive = AP_CONN_CLOSE;
    current.response = aka_http2_response_open(c, body);
    r = ap_create_request(c);
    aka_http2_response_attach(current.response, r);
    take_fields(&request, r, fields);
    aka_http2_body_attach(body, r, is_tunnel(&request));
    ap_run_pre_read_request(r, c);
    r->request_time = apr_time_now();
    status = check(&request, r);
    if (status != 0) {
        answer_refused(r, status);
        return NULL;
    }
    return r;
}

void aka_http2_require_http1(const conn_rec *c)
{
    if (c == current.c) {
        aka_http2_response_require_http1(current.response);
    }
}

static int fixups(request_rec *r)
{
    if (r->connection != current.c) {
        return DECLINED;
    }
    /* mod_proxy's tunnel needs a connection of its own. */
    if (r->method_number == M_CONNECT && r->proxyreq) {
        aka_http2_require_http1(r->connection);
        return HTTP_VERSION_NOT_SUPPORTED;
    }
    /* Handlers such as mod_reflector's would take it for a failed request. */
    if (ap_is_initial_req(r)) {
        r->connection->keepalive = AP_CONN_UNKNOWN;
    }
    for (size_t i = 0; i < AKA_COUNT_OF(variable_names); i++) {
        apr_table_setn(r->subprocess_env, variable_names[i],
                       variable(r->pool, variable_names[i]));
    }
    return DECLINED;
}

static const char *protocol_get(const conn_rec *c)
{
    return c == current.c ? "h2" : NULL;
}

static int http2_is_h2(conn_rec *c)
{
    return (c && c == current.c) || (their_is_h2 && their_is_h2(c));
}

static char *http2_var_lookup(apr_pool_t *pool, server_rec *s, conn_rec *c,
                              request_rec *r, char *name)
{
    if (c && c == current.c) {
        return variable(pool, name);
    }
    return their_var_lookup ? their_var_lookup(pool, s, c, r, name) : "";
}

/* By now mod_http2 has registered its own, wherever it is loaded, and nobody
 * has asked for them yet. */
static int pre_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp)
{
    (void)pconf;
    (void)plog;
    (void)ptemp;
    their_is_h2 = APR_RETRIEVE_OPTIONAL_FN(http2_is_h2);
    their_var_lookup = APR_RETRIEVE_OPTIONAL_FN(http2_var_lookup);
    APR_REGISTER_OPTIONAL_FN(http2_is_h2);
    APR_REGISTER_OPTIONAL_FN(http2_var_lookup);
    return OK;
}

void aka_http2_request_register(void)
{
    ap_hook_pre_config(pre_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_protocol_get(protocol_get, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_fixups(fixups, NULL, NULL, APR_HOOK_MIDDLE);
    aka_http2_body_register();
    aka_http2_response_register();
}
