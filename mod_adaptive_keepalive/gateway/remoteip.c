/* SPDX-License-Identifier: Apache-2.0 */
/* mod_remoteip's own hook cannot be used here, since it looks names up in the
 * DNS. Its configuration can, and has the lists of proxies read and merged. */
#include "gateway/remoteip.h"

#include <arpa/inet.h>

/* How its configuration and an entry of its list begin, in all of 2.4. */
struct remoteip_config {
    const char *header_name;
    const char *proxies_header_name;
    const apr_array_header_t *proxies;
};

struct remoteip_proxy {
    apr_ipsubnet_t *subnet;
    const void *is_internal;
};

static const struct remoteip_config *config_of(const server_rec *s)
{
    static const module *remoteip;
    static bool has_looked;

    if (!has_looked) {
        remoteip = ap_find_linked_module("mod_remoteip.c");
        has_looked = true;
    }
    return remoteip ? ap_get_module_config(s->module_config, remoteip) : NULL;
}

const char *aka_remoteip_header(const server_rec *s)
{
    const struct remoteip_config *config = config_of(s);

    return config ? config->header_name : NULL;
}

static const struct remoteip_proxy *
find_proxy(const apr_array_header_t *proxies, const struct aka_address *address)
{
    apr_sockaddr_t sa = {.family = APR_INET6};

    sa.sa.sin6.sin6_family = AF_INET6;
    sa.ipaddr_ptr = memcpy(&sa.sa.sin6.sin6_addr, address, sizeof *address);
    if (IN6_IS_ADDR_V4MAPPED(&sa.sa.sin6.sin6_addr)) {
        sa = (apr_sockaddr_t){.family = APR_INET};
        sa.sa.sin.sin_family = AF_INET;
        sa.ipaddr_ptr = memcpy(&sa.sa.sin.sin_addr, address->bytes + 12, 4);
    }
    for (int i = 0; i < proxies->nelts; i++) {
        const struct remoteip_proxy *proxy =
            &APR_ARRAY_IDX(proxies, i, struct remoteip_proxy);

        if (apr_ipsubnet_test(proxy->subnet, &sa)) {
            return proxy;
        }
    }
    return NULL;
}

/* Takes the last host off the list. False unless it is an address. */
static bool take_last(struct aka_str *list, struct aka_address *address)
{
    const char *comma = memrchr(list->text, ',', list->length);
    const char *start = comma ? comma + 1 : list->text;
    struct aka_str last = {start, (size_t)(list->text + list->length - start)};
    struct aka_str host;

    list->length = comma ? (size_t)(comma - list->text) : 0;
    return aka_str_next(&last, &host) && aka_address_parse(address, host);
}

/* With no list, every peer is trusted. Only an internal proxy, reached through
 * internal ones, may name a private address. */
void aka_remoteip_follow(const server_rec *s, struct aka_str list,
                         struct aka_address *address)
{
    const apr_array_header_t *proxies = config_of(s)->proxies;
    bool is_internal = proxies != NULL;

    while (list.length > 0) {
        const struct remoteip_proxy *proxy =
            proxies ? find_proxy(proxies, address) : NULL;
        struct aka_address next;

        is_internal = is_internal && proxy && proxy->is_internal;
        if ((proxies && !proxy) || !take_last(&list, &next)
            || (!is_internal
                && (aka_address_is_private(&next)
                    || aka_address_is_localhost(&next)))) {
            return;
        }
        *address = next;
    }
}
