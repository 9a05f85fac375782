/* SPDX-License-Identifier: Apache-2.0 */
#include "common/endpoint.h"

#include <apr_hash.h>
#include <apr_shm.h>
#include <apr_strings.h>
#include <http_vhost.h>

#include "aka/address.h"
#include "common/ssl.h"

#define DIRECT_CLIENTS 1024U
#define DIRECT_CLIENT_US (600 * AKA_SECOND)

struct key {
    const void *vhosts;
    const server_rec *server;
    uintptr_t port;
};

/* What children have found out. A direct connection is never wrong, so they are
 * believed. */
static struct findings {
    struct direct_client {
        _Atomic uint32_t hash;
        _Atomic uint32_t until_s;
    } clients[DIRECT_CLIENTS];
    _Atomic uint8_t is_direct[]; /* for each server */
} * findings;

static apr_hash_t *endpoints;

int aka_endpoints_start(apr_pool_t *pconf)
{
    apr_shm_t *memory;
    apr_status_t rv = apr_shm_create(
        &memory, sizeof *findings + aka_vhost_info_count(), NULL, pconf);

    endpoints = apr_hash_make(pconf);
    findings = rv == APR_SUCCESS ? apr_shm_baseaddr_get(memory) : NULL;
    return APR_TO_OS_ERROR(rv);
}

static int add_vhost(void *data, conn_rec *c, server_rec *s)
{
    struct aka_endpoint *endpoint = data;
    const struct aka_vhost_info *vhost = aka_vhost_info_of(s);
    uint64_t *limit = &endpoint->limits.body_bytes;

    (void)c;
    APR_ARRAY_PUSH(endpoint->vhosts, const struct aka_vhost_info *) = vhost;
    endpoint->is_direct |= vhost->direct_reason != NULL;
    endpoint->mixes_ciphers |=
        vhost->may_differ_from_sni
        && strcmp(vhost->ciphers, endpoint->vhost->ciphers) != 0;
    if (vhost->body_limit > 0 && (*limit == 0 || vhost->body_limit < *limit)) {
        *limit = vhost->body_limit;
    }
    return 0;
}

const struct aka_endpoint *aka_endpoint_of(conn_rec *c)
{
    const server_rec *s = c->base_server;
    const struct key key = {c->vhost_lookup_data, s, c->local_addr->port};
    struct aka_endpoint *endpoint = apr_hash_get(endpoints, &key, sizeof key);
    apr_pool_t *pool = apr_hash_pool_get(endpoints);

    if (endpoint) {
        return endpoint;
    }
    endpoint = apr_palloc(pool, sizeof *endpoint);
    *endpoint = (struct aka_endpoint){
        .vhost = aka_vhost_info_of(s),
        .vhosts =
            apr_array_make(pool, 1, sizeof(const struct aka_vhost_info *)),
        .limits = {.line_bytes = (uint32_t)s->limit_req_line,
                   .field_bytes = (uint32_t)s->limit_req_fieldsize,
                   .fields = (uint32_t)s->limit_req_fields,
                   .buffer_bytes = AKA_FRAME_DATA_MAX},
        .is_direct = aka_vhost_info_of(s)->direct_reason != NULL};
    ap_vhost_iterate_given_conn(c, add_vhost, endpoint);
    apr_hash_set(endpoints, apr_pmemdup(pool, &key, sizeof key), sizeof key,
                 endpoint);
    return endpoint;
}

static uint32_t hash_of(const struct aka_vhost_info *vhost,
                        const struct sockaddr *peer)
{
    struct aka_address address = {0};
    apr_ssize_t length = sizeof address.bytes;

    aka_address_from(&address, peer);
    return apr_hashfunc_default((const char *)address.bytes, &length)
           + vhost->index;
}

bool aka_endpoint_is_direct(const struct aka_endpoint *endpoint,
                            const union aka_sockaddr *peer, aka_us now_us)
{
    uint32_t hash = hash_of(endpoint->vhost, &peer->any);
    const struct direct_client *client =
        &findings->clients[hash % DIRECT_CLIENTS];

    return endpoint->is_direct
           || AKA_LOAD(&findings->is_direct[endpoint->vhost->index])
           || (AKA_LOAD(&client->hash) == hash
               && AKA_LOAD(&client->until_s) > now_us / AKA_SECOND);
}

/* With no name, the handshake is the first server's. mod_ssl renegotiates for a
 * request to another that has other ciphers, but not under TLS 1.3. */
bool aka_endpoint_needs_renegotiation(const struct aka_endpoint *endpoint,
                                      const struct aka_hello *hello)
{
    return endpoint->mixes_ciphers && hello->lacks_server_name
           && (hello->lacks_tls_1_3
               || !aka_ssl_offers_tls_1_3(endpoint->vhost->server));
}

bool aka_endpoint_send_all_direct(const conn_rec *c, const char *reason)
{
    const struct aka_vhost_info *vhost = aka_vhost_info_of(c->base_server);

    if (atomic_exchange(&findings->is_direct[vhost->index], 1)) {
        return false;
    }
    aka_vhost_info_report(vhost, reason);
    return true;
}

void aka_endpoint_send_client_direct(const conn_rec *c, aka_us now_us)
{
    uint32_t hash = hash_of(aka_vhost_info_of(c->base_server),
                            (const struct sockaddr *)&c->client_addr->sa);
    struct direct_client *client = &findings->clients[hash % DIRECT_CLIENTS];

    AKA_STORE(&client->hash, hash);
    AKA_STORE(&client->until_s,
              (uint32_t)((now_us + DIRECT_CLIENT_US) / AKA_SECOND));
}

static bool has_name(const apr_array_header_t *patterns, const char *name)
{
    for (int i = 0; patterns && i < patterns->nelts; i++) {
        if (ap_strcasecmp_match(name, APR_ARRAY_IDX(patterns, i, char *))
            == 0) {
            return true;
        }
    }
    return false;
}

const struct aka_vhost_info *
aka_endpoint_vhost(const struct aka_endpoint *endpoint, struct aka_str host)
{
    char name[AKA_SERVER_NAME_SIZE];
    char *port;

    apr_snprintf(name, sizeof name, "%.*s", (int)host.length, host.text);
    if ((port = strrchr(name, ':'))) {
        *port = '\0';
    }
    /* httpd drops the dot that ends a fully qualified name. */
    if (name[0] && name[strlen(name) - 1] == '.') {
        name[strlen(name) - 1] = '\0';
    }
    for (int i = 0; i < endpoint->vhosts->nelts; i++) {
        const struct aka_vhost_info *vhost =
            APR_ARRAY_IDX(endpoint->vhosts, i, const struct aka_vhost_info *);
        const server_rec *s = vhost->server;

        if ((s->server_hostname && !ap_cstr_casecmp(name, s->server_hostname))
            || has_name(s->names, name) || has_name(s->wild_names, name)) {
            return vhost;
        }
    }
    return endpoint->vhost;
}
