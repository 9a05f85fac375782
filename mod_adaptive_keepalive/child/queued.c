/* SPDX-License-Identifier: Apache-2.0 */
/* A child's part in the queue: it answers the requests that the queue has
 * refused, notes how long each has waited, and tells the gateways where a
 * request is proxied to. */
#include "child/exchange.h"

#include <dlfcn.h>

#include <apr_strings.h>
#include <http_protocol.h>
#include <http_request.h>
#include <mod_proxy.h>

#include "aka/os/backlog.h"

#define WAIT_NOTE "aka-wait-ms"

/* Under prefork, a connection's id is its child's slot. */
static void note_backend(const conn_rec *c, uint64_t backend)
{
    AKA_STORE(&aka_gateways.slots.slots[c->id].backend, backend);
}

/* Only the first request of an exchange has been in the queue. */
static int note_wait(request_rec *r)
{
    struct aka_exchange *exchange = aka_exchange_of(r->connection);
    const char *earlier =
        r->prev ? apr_table_get(r->prev->notes, WAIT_NOTE) : NULL;

    if (earlier) {
        apr_table_setn(r->notes, WAIT_NOTE, earlier);
    }
    else if (exchange) {
        aka_us waited_us = exchange->start.waited_us;

        exchange->start.waited_us = 0;
        apr_table_setn(r->notes, WAIT_NOTE,
                       apr_ltoa(r->pool, (long)(waited_us / AKA_MS)));
        if (waited_us > 0) {
            aka_vhosts_add_usage(r->server, AKA_USAGE_WAITED_US,
                                 (uint64_t)waited_us);
        }
    }
    return DECLINED;
}

/* By the fixups, the access rules have had their say and an ErrorDocument in
 * .htaccess is known, but no handler has run. */
static int refuse(request_rec *r)
{
    struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (!exchange || !exchange->start.retry_after_s || !ap_is_initial_req(r)) {
        return DECLINED;
    }
    apr_table_setn(r->err_headers_out, "Retry-After",
                   apr_ltoa(r->pool, (long)exchange->start.retry_after_s));
    exchange->start.retry_after_s = 0;
    aka_vhosts_add_usage(r->server, AKA_USAGE_REFUSED, 1);
    return HTTP_SERVICE_UNAVAILABLE;
}

/* One that a rule has answered first leaves the next request alone. */
static int end_refusal(request_rec *r)
{
    struct aka_exchange *exchange = aka_exchange_of(r->connection);

    if (exchange) {
        exchange->start.retry_after_s = 0;
    }
    return DECLINED;
}

static bool is_this_machine(const request_rec *r, const char *host)
{
    return !ap_cstr_casecmp(host, "localhost") || !strcmp(host, "::1")
           || !strncmp(host, "127.", strlen("127."))
           || !strcmp(host, r->connection->local_ip);
}

/* A balancer is left out, as another of its members may be free. */
static uint64_t backend_of(request_rec *r, const proxy_worker *worker,
                           const char *url)
{
    const char *path = apr_table_get(r->notes, "uds_path");
    apr_uri_t uri;

    if (worker->balancer) {
        return 0;
    }
    if (path || worker->s->uds_path[0]) {
        return aka_listener_at_path(path ? path : worker->s->uds_path);
    }
    if (apr_uri_parse(r->pool, url, &uri) != APR_SUCCESS || !uri.hostname
        || !uri.port || !is_this_machine(r, uri.hostname)) {
        return 0;
    }
    return aka_listener_at_port(uri.port);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's own type */
static int note_proxying(request_rec *r, proxy_worker *worker,
                         proxy_server_conf *conf, char *url,
                         const char *proxy_host, apr_port_t proxy_port)
{
    (void)conf;
    (void)proxy_port;
    if (aka_exchange_of(r->connection) && worker && !proxy_host) {
        note_backend(r->connection, backend_of(r, worker, url));
    }
    return DECLINED;
}

/* mod_proxy may be loaded after this module or not at all, so its hook cannot
 * be linked to. By now every module is loaded, and the hooks are not yet
 * sorted. */
static int hook_into_proxy(apr_pool_t *pconf, apr_pool_t *plog,
                           apr_pool_t *ptemp)
{
    __typeof__(proxy_hook_scheme_handler) *hook =
        dlsym(RTLD_DEFAULT, "proxy_hook_scheme_handler");

    (void)pconf;
    (void)plog;
    (void)ptemp;
    if (hook) {
        hook(note_proxying, NULL, NULL, APR_HOOK_REALLY_FIRST);
    }
    return OK;
}

void aka_queued_register(void)
{
    ap_hook_post_read_request(note_wait, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_fixups(refuse, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_log_transaction(end_refusal, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_pre_config(hook_into_proxy, NULL, NULL, APR_HOOK_MIDDLE);
}
