/* SPDX-License-Identifier: Apache-2.0 */
/* A connection goes direct before it has named a server, so all servers on one
 * address go direct if any of them must. */
#include "gateway/gateway.h"

#include <apr_hash.h>
#include <apr_strings.h>
#include <http_vhost.h>

#include "common/hooks.h"

struct key {
    const void *vhosts;
    const server_rec *server;
    uintptr_t port;
};

static apr_hash_t *entrances;
static apr_pool_t *scratch;

static int add_site(void *data, conn_rec *c, server_rec *s)
{
    struct aka_entrance *entrance = data;
    const struct aka_site *site = aka_site_of(s);
    uint64_t *limit = &entrance->limits.body_bytes;

    (void)c;
    APR_ARRAY_PUSH(entrance->sites, const struct aka_site *) = site;
    entrance->is_direct |= site->direct_reason != NULL;
    if (site->body_limit > 0 && (*limit == 0 || site->body_limit < *limit)) {
        *limit = site->body_limit;
    }
    return 0;
}

static const struct aka_entrance *entrance_of(conn_rec *c)
{
    const server_rec *s = c->base_server;
    const struct key key = {c->vhost_lookup_data, s, c->local_addr->port};
    struct aka_entrance *entrance = apr_hash_get(entrances, &key, sizeof key);
    apr_pool_t *pool = aka_gateway.pool;

    if (entrance) {
        return entrance;
    }
    entrance = apr_palloc(pool, sizeof *entrance);
    *entrance = (struct aka_entrance){
        .site = aka_site_of(s),
        .sites = apr_array_make(pool, 1, sizeof(const struct aka_site *)),
        .limits = {.line_bytes = (uint32_t)s->limit_req_line,
                   .field_bytes = (uint32_t)s->limit_req_fieldsize,
                   .fields = (uint32_t)s->limit_req_fields,
                   .buffer_bytes = AKA_FRAME_DATA_MAX},
        .is_direct = aka_site_of(s)->direct_reason != NULL};
    ap_vhost_iterate_given_conn(c, add_site, entrance);
    apr_hash_set(entrances, apr_pmemdup(pool, &key, sizeof key), sizeof key,
                 entrance);
    return entrance;
}

bool aka_entrance_find(struct aka_held *held)
{
    socklen_t size = sizeof held->local;
    conn_rec *c;

    if (getsockname(held->fd, &held->local.any, &size) != 0) {
        return false;
    }
    if (!entrances) {
        entrances = apr_hash_make(aka_gateway.pool);
        apr_pool_create(&scratch, aka_gateway.pool);
    }
    c = aka_hooks_create_connection(scratch, &held->local, &held->peer,
                                    aka_gateway.buckets);
    held->entrance = entrance_of(c);
    held->is_direct =
        held->entrance->is_direct
        || AKA_LOAD(
            &aka_gateways.slots.needs_direct[held->entrance->site->index]);
    /* mod_remoteip adds a filter where it expects the header. */
    aka_hooks_connect_only(c, "mod_remoteip.c");
    held->expects_proxy = c->input_filters != NULL;
    apr_pool_clear(scratch);
    return true;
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

const struct aka_site *aka_entrance_site(const struct aka_entrance *entrance,
                                         struct aka_word host)
{
    char name[AKA_SERVER_NAME_SIZE];
    char *port;

    apr_snprintf(name, sizeof name, "%.*s", (int)host.length, host.text);
    if ((port = strrchr(name, ':'))) {
        *port = '\0';
    }
    for (int i = 0; i < entrance->sites->nelts; i++) {
        const struct aka_site *site =
            APR_ARRAY_IDX(entrance->sites, i, const struct aka_site *);
        const server_rec *s = site->server;

        if ((s->server_hostname && !ap_cstr_casecmp(name, s->server_hostname))
            || has_name(s->names, name) || has_name(s->wild_names, name)) {
            return site;
        }
    }
    return entrance->site;
}
