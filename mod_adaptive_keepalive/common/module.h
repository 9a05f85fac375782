/* SPDX-License-Identifier: Apache-2.0 */
/* What the module's files share. */
#ifndef AKA_MODULE_H
#define AKA_MODULE_H

#include <httpd.h>

#include <http_config.h>
#include <http_log.h>

#include "aka/config/rules.h"
#include "aka/policy/client.h"
#include "aka/state/state.h"

#if !AP_MODULE_MAGIC_AT_LEAST(20120211, 116)                                   \
    || AP_SERVER_MINORVERSION_NUMBER != 4
#error "mod_adaptive_keepalive needs Apache httpd 2.4, from 2.4.49 on"
#endif

#pragma GCC visibility push(default)
APLOG_USE_MODULE(adaptive_keepalive);
#pragma GCC visibility pop

#define AKA_ITK_MODULE "mpm_itk.c"

/* Virtual hosts with no directive of ours share the main server's. */
struct aka_server_config {
    struct aka_settings settings;
    apr_array_header_t *rules; /* of struct aka_rule; not inherited */
    uint32_t vhost; /* an index into the state, from post_config on */
};

static inline struct aka_server_config *aka_config_of(const server_rec *s)
{
    return ap_get_module_config(s->module_config, &adaptive_keepalive_module);
}

/* config.c: the directives. */
extern const command_rec aka_directives[];
void *aka_config_create(apr_pool_t *p, server_rec *s);
void *aka_config_merge(apr_pool_t *p, void *base, void *own);
void aka_config_register(void);

/* rules.c: AdaptiveKeepAliveQueue. `value` must last as long as the server. */
bool aka_rules_add(const server_rec *s, const char *value,
                   struct aka_refusal *refusal);
bool aka_rules_exist(const server_rec *s);

/* Gives the server's rules their ids, from a name that no other server has. */
void aka_rules_identify(const server_rec *s, const char *server_name);

/* The rule for a request's target, or NULL. The main server's rules apply where
 * none of a virtual host's own matches. */
const struct aka_rule *aka_rule_for(const server_rec *s, struct aka_str target);

/* vhosts.c: which server learns where. The state must have room for as many
 * as are needed. */
uint32_t aka_vhosts_needed(const server_rec *main_server);
void aka_vhosts_place(const struct aka_state *state, apr_pool_t *ptemp,
                      const server_rec *main_server);

/* A server has figures of its own, whether or not it learns apart. */
uint32_t aka_vhosts_usage_index(const server_rec *s);
void aka_vhosts_add_usage(const server_rec *s, enum aka_usage_counter usage,
                          uint64_t amount);

/* traits.c: what a request shows of its client; see aka/policy/client.h. The
 * first is for before other modules edit its headers, and the second for when
 * its response starts. */
unsigned aka_request_traits(const request_rec *r,
                            struct aka_agent_cache *cache);
unsigned aka_response_traits(const request_rec *r);

/* child.c. NULL if the state could not be made, and httpd runs as stock. */
const struct aka_state *aka_module_state(void);

/* monitor.c: what only reports need. */
void aka_monitor_register(void);
void aka_monitor_tick(aka_us now_us);

/* status.c: the status handler and the section in mod_status. */
void aka_status_register(void);

/* Logs that requests wait long, with the verdict that the status would give. */
void aka_status_warn(void);

#endif
