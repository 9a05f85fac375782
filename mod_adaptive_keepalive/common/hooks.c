/* SPDX-License-Identifier: Apache-2.0 */
#include "common/hooks.h"

#include <http_connection.h>
#include <http_core.h>
#include <http_main.h>
#include <http_vhost.h>

/* Each is tested through the gateway. vhost_info.c knows of the directives with
 * which some of them need direct connections all the same. */
static const char *const tested[] = {
    "core.c",          "http_core.c",       "mod_adaptive_keepalive.c",
    "mod_dumpio.c",    "mod_echo.c",        "mod_http2.c",
    "mod_logio.c",     "mod_perl.c",        "mod_remoteip.c",
    "mod_security2.c", "mod_reqtimeout.c",  AKA_ITK_MODULE,
    AKA_SSL_MODULE,    "mod_auth_gssapi.c", "mod_python.c",
};

static bool is_tested(const char *name)
{
    for (size_t i = 0; name && i < AKA_COUNT_OF(tested); i++) {
        if (strcmp(name, tested[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* The links of all hooks differ only in the type of their function. */
static const ap_LINK_pre_connection_t *link_at(const apr_array_header_t *links,
                                               int i)
{
    return links && i < links->nelts
               ? &APR_ARRAY_IDX(links, i, ap_LINK_pre_connection_t)
               : NULL;
}

const char *aka_hooks_untested(void)
{
    const apr_array_header_t *const hooks[] = {
        ap_hook_get_create_connection(), ap_hook_get_pre_connection(),
        ap_hook_get_process_connection(), ap_hook_get_pre_close_connection(),
        ap_hook_get_insert_network_bucket()};
    const ap_LINK_pre_connection_t *link;

    for (size_t hook = 0; hook < AKA_COUNT_OF(hooks); hook++) {
        for (int i = 0; (link = link_at(hooks[hook], i)); i++) {
            if (!is_tested(link->szName)) {
                return link->szName ? link->szName : "a module";
            }
        }
    }
    return NULL;
}

static apr_sockaddr_t *address_of(apr_pool_t *pool,
                                  const union aka_sockaddr *address)
{
    apr_sockaddr_t *sa = apr_pcalloc(pool, sizeof *sa);
    bool is_v4 = address->any.sa_family == AF_INET;

    memcpy(&sa->sa, address, sizeof *address);
    sa->pool = pool;
    sa->family = address->any.sa_family;
    sa->port = ntohs(address->v4.sin_port);
    sa->salen = is_v4 ? sizeof address->v4 : sizeof address->v6;
    sa->ipaddr_len = is_v4 ? sizeof(struct in_addr) : sizeof(struct in6_addr);
    sa->addr_str_len = is_v4 ? INET_ADDRSTRLEN : INET6_ADDRSTRLEN;
    sa->ipaddr_ptr =
        is_v4 ? (void *)&sa->sa.sin.sin_addr : (void *)&sa->sa.sin6.sin6_addr;
    return sa;
}

/* The core's hook would ask the socket for the addresses, and no other module
 * has that hook where a gateway runs. */
conn_rec *aka_hooks_create_connection(apr_pool_t *pool,
                                      const union aka_sockaddr *local,
                                      const union aka_sockaddr *peer,
                                      apr_bucket_alloc_t *buckets)
{
    conn_rec *c = apr_pcalloc(pool, sizeof *c);

    c->pool = pool;
    c->bucket_alloc = buckets;
    c->conn_config = ap_create_conn_config(pool);
    c->notes = apr_table_make(pool, 1);
    c->local_addr = address_of(pool, local);
    c->client_addr = address_of(pool, peer);
    apr_sockaddr_ip_get(&c->local_ip, c->local_addr);
    apr_sockaddr_ip_get(&c->client_ip, c->client_addr);
    c->base_server = ap_server_conf;
    ap_update_vhost_given_ip(c);
    return c;
}

static bool connect_some(conn_rec *c, const char *name, bool is_wanted)
{
    const apr_array_header_t *links = ap_hook_get_pre_connection();
    const ap_LINK_pre_connection_t *link;
    int status = OK;

    for (int i = 0;
         (status == OK || status == DECLINED) && (link = link_at(links, i));
         i++) {
        if ((strcmp(link->szName, name) == 0) == is_wanted) {
            status = link->pFunc(c, ap_get_conn_socket(c));
        }
    }
    return (status == OK || status == DECLINED || status == DONE)
           && !c->aborted;
}

bool aka_hooks_connect_only(conn_rec *c, const char *name)
{
    return connect_some(c, name, true);
}

bool aka_hooks_connect_except(conn_rec *c, const char *name)
{
    return connect_some(c, name, false);
}

/* Its filter is there until it has read the header. */
bool aka_hooks_expect_proxy_header(const conn_rec *c)
{
    for (const ap_filter_t *f = c->input_filters; f; f = f->next) {
        if (strcmp(f->frec->name, "remoteip_input") == 0) {
            return true;
        }
    }
    return false;
}

void aka_hooks_child_init_only(apr_pool_t *pchild, const char *name)
{
    const apr_array_header_t *links = ap_hook_get_child_init();

    for (int i = 0; i < links->nelts; i++) {
        const ap_LINK_child_init_t *link =
            &APR_ARRAY_IDX(links, i, ap_LINK_child_init_t);

        if (link->szName && strcmp(link->szName, name) == 0) {
            link->pFunc(pchild, ap_server_conf);
        }
    }
}
