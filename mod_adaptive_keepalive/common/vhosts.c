/* SPDX-License-Identifier: Apache-2.0 */
/* Gives each server its place in the shared state: the same one as before a
 * restart, wherever it now stands in the configuration. */
#include "common/module.h"

#include <apr_hash.h>
#include <apr_strings.h>

/* Servers beyond this many count under the main one, unless they learn apart.
 */
#define SERVERS_MAX 10000U

/* From a server's address to its place. Servers with no directive of ours share
 * one configuration, so that cannot hold it. */
static apr_hash_t *places;

static bool learns_apart(const server_rec *s, const server_rec *main_server)
{
    return aka_config_of(s) != aka_config_of(main_server);
}

uint32_t aka_vhosts_needed(const server_rec *main_server)
{
    uint32_t count = 1;

    for (const server_rec *s = main_server->next; s; s = s->next) {
        count += count < SERVERS_MAX || learns_apart(s, main_server);
    }
    return count;
}

/* Reports tell them apart by name, so a second of the same is numbered. */
static const char *name_of(apr_pool_t *p, const server_rec *s, apr_hash_t *used)
{
    const char *host = s->server_hostname ? s->server_hostname : "*";
    unsigned port =
        s->addrs && s->addrs->host_port ? s->addrs->host_port : s->port;
    const char *stem = port && s->is_virtual
                           ? apr_psprintf(p, "%.100s:%u", host, port)
                           : apr_psprintf(p, "%.100s", host);
    const char *name = stem;

    for (int n = 2; apr_hash_get(used, name, APR_HASH_KEY_STRING); n++) {
        name = apr_psprintf(p, "%s#%d", stem, n);
    }
    apr_hash_set(used, name, APR_HASH_KEY_STRING, name);
    return name;
}

static aka_us ceiling_of(const server_rec *s)
{
    return s->keep_alive ? s->keep_alive_timeout : 0;
}

/* The highest timeout among the servers that learn with the main one. */
static aka_us shared_ceiling_us(const server_rec *main_server)
{
    aka_us ceiling_us = 0;

    for (const server_rec *s = main_server; s; s = s->next) {
        if (!learns_apart(s, main_server)) {
            ceiling_us = aka_max(ceiling_us, ceiling_of(s));
        }
    }
    return ceiling_us;
}

void aka_vhosts_place(const struct aka_state *state, apr_pool_t *ptemp,
                      const server_rec *main_server)
{
    apr_pool_t *pconf = main_server->process->pconf;
    uint32_t count = 0;
    struct aka_vhost_entry *entries =
        apr_palloc(ptemp, aka_vhosts_needed(main_server) * sizeof *entries);
    apr_hash_t *names = apr_hash_make(ptemp);

    places = apr_hash_make(pconf);
    for (const server_rec *s = main_server; s; s = s->next) {
        struct aka_server_config *config = aka_config_of(s);
        bool learns = s == main_server || learns_apart(s, main_server);
        uint32_t *place;

        if (!learns && count >= SERVERS_MAX) {
            continue;
        }
        place = learns ? &config->vhost : apr_palloc(pconf, sizeof *place);
        apr_hash_set(places, apr_pmemdup(pconf, &s, sizeof(void *)),
                     sizeof(void *), place);
        entries[count++] = (struct aka_vhost_entry){
            name_of(ptemp, s, names), learns ? &config->settings : NULL,
            s == main_server ? shared_ceiling_us(s) : ceiling_of(s), place};
        if (learns) {
            aka_rules_identify(s, entries[count - 1].name);
        }
    }
    aka_state_place_vhosts(
        state, entries, count,
        apr_pcalloc(ptemp, aka_state_vhost_room(state) * sizeof(bool)));
}

uint32_t aka_vhosts_usage_index(const server_rec *s)
{
    const uint32_t *place = apr_hash_get(places, &s, sizeof(void *));

    return place ? *place : 0;
}

void aka_vhosts_add_usage(const server_rec *s, enum aka_usage_counter usage,
                          uint64_t amount)
{
    aka_state_add_usage(aka_module_state(), aka_vhosts_usage_index(s), usage,
                        amount);
}
