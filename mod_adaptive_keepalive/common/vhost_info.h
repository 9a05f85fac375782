/* SPDX-License-Identifier: Apache-2.0 */
/* What the gateway has to know of each server: whether its connections must go
 * direct, and how long it waits for a request. Other modules keep their
 * settings to themselves, so these are read from the configuration's tree. */
#ifndef AKA_COMMON_VHOST_INFO_H
#define AKA_COMMON_VHOST_INFO_H

#include "common/module.h"

/* A stage of RequestReadTimeout. */
struct aka_stage {
    aka_us timeout_us; /* 0 for none */
    aka_us max_us;     /* 0 for none */
    aka_us per_byte_us;
};

enum aka_stage_name {
    AKA_STAGE_HANDSHAKE,
    AKA_STAGE_HEAD,
    AKA_STAGE_BODY,
    AKA_STAGES
};

struct aka_vhost_info {
    server_rec *server;
    uint32_t index;
    bool is_tls;
    bool is_auto;              /* On, and under that policy */
    const char *direct_reason; /* as it follows "because"; or NULL */
    struct aka_stage stages[AKA_STAGES];
    uint64_t body_limit; /* the lowest LimitRequestBody anywhere in it, or 0 */
    aka_us proxy_timeout_us; /* the longest that mod_proxy has in it, or 0 */
    const char *ciphers;     /* its SSLCipherSuite, or "" */

    /* mod_ssl lets it answer on a handshake with another server's ciphers. */
    bool may_differ_from_sni;
};

/* Call in post_config, after mod_ssl. Returns why all connections must go
 * direct, or NULL. */
const char *aka_vhost_info_read(apr_pool_t *pconf, server_rec *main_server);

/* For how long a module counts a client's requests in each child, or 0. */
aka_us aka_vhost_info_counting_us(void);

/* How long RequestReadTimeout allows for a stage of which so many bytes have
 * come, or AKA_NEVER. `first` is the first server of the connection's address.
 */
aka_us aka_stage_allowed_us(const struct aka_vhost_info *first,
                            const struct aka_stage *stage, int64_t bytes);

uint32_t aka_vhost_info_count(void);
const struct aka_vhost_info *aka_vhost_info_at(uint32_t index);
const struct aka_vhost_info *aka_vhost_info_of(const server_rec *s);

/* Tells the status and the log what goes direct, given that result. */
void aka_vhost_info_report_all(const char *reason_for_all);

/* Tells the status that a server's connections go direct. */
void aka_vhost_info_report(const struct aka_vhost_info *vhost,
                           const char *reason);

#endif
