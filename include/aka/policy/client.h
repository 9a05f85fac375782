/* SPDX-License-Identifier: Apache-2.0 */
/* Which clients may be closed without notice. */
#ifndef AKA_CLIENT_H
#define AKA_CLIENT_H

#include "aka/config/settings.h"

enum aka_client {
    AKA_CLIENT_BROWSER, /* resends a request that crossed a close */
    AKA_CLIENT_OPAQUE,  /* under TLS whose plaintext the shim cannot see */
    AKA_CLIENT_OTHER,   /* a script, Safari, or a last request like POST */
    AKA_CLIENT_PROXY,
    AKA_CLIENT_ADDRESS, /* a protected address */
    AKA_CLIENT_STOCK    /* NTLM, Negotiate or no-adaptive-keepalive */
};

/* What a host saw of a connection and its last request. */
enum aka_trait {
    AKA_TRAIT_SAFE_METHOD = 1 << 0, /* GET or HEAD */
    AKA_TRAIT_KEEP_ALIVE = 1 << 1,  /* Connection: keep-alive */
    AKA_TRAIT_BROWSER_AGENT = 1 << 2,
    AKA_TRAIT_OPAQUE = 1 << 3,
    AKA_TRAIT_PROXIED = 1 << 4,
    AKA_TRAIT_STOCK = 1 << 5,
    AKA_TRAIT_LANGUAGE = 1 << 6,  /* Accept-Language names one */
    AKA_TRAIT_PAGE = 1 << 7,      /* it loads a page, or was made by one */
    AKA_TRAIT_EXTENSION = 1 << 8, /* an X- header, perhaps a proxy's */
    AKA_TRAIT_SAME_HOST = 1 << 9  /* it came from the address that it came to */
};

/* These hold for the rest of a connection once one request has shown them. */
#define AKA_TRAITS_LASTING                                                     \
    ((unsigned)(AKA_TRAIT_PROXIED | AKA_TRAIT_STOCK | AKA_TRAIT_SAME_HOST))

/* A browser shows all of these. Scripts borrow its User-Agent, and libraries
 * ask for keep-alive unbidden, but none names a language and a page. */
#define AKA_TRAITS_BROWSER                                                     \
    ((unsigned)(AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_KEEP_ALIVE                   \
                | AKA_TRAIT_BROWSER_AGENT | AKA_TRAIT_LANGUAGE                 \
                | AKA_TRAIT_PAGE))

/* The last User-Agent that was judged. Searching one for crawlers' names costs
 * more than all other headers together, and a connection rarely changes it.
 * All zeroes is empty. */
struct aka_agent_cache {
    uint8_t length;
    bool is_browser;
    char text[UINT8_MAX];
};

/* The traits that one header shows. Neither text is terminated. `cache` may be
 * NULL. */
unsigned aka_header_traits(const char *name, size_t name_length,
                           const char *value, size_t value_length,
                           struct aka_agent_cache *cache);

enum aka_client aka_classify(const struct aka_settings *settings,
                             unsigned traits, const struct aka_address *peer);

/* Whether the policy may close such a client before the stock timeout. */
bool aka_client_is_closable(enum aka_client client, enum aka_policy policy);

const char *aka_client_name(enum aka_client client);

#endif
