/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/policy/client.h"

#include <string.h>

#include "aka/str.h"

/* Looks for the character at `anchor`, which should be a rare one. memmem()
 * takes longer to prepare than this takes to finish. */
static inline bool contains(struct aka_str text, const char *part,
                            size_t anchor)
{
    size_t length = strlen(part);

    for (size_t start = 0; start + length <= text.length; start++) {
        const char *found = memchr(text.text + start + anchor, part[anchor],
                                   text.length - length - start + 1);

        if (!found) {
            return false;
        }
        start = (size_t)(found - text.text) - anchor;
        if (memcmp(text.text + start, part, length) == 0) {
            return true;
        }
    }
    return false;
}

/* A crawler borrows a browser's tokens, and adds what it is or how to reach its
 * owner. Google's fetchers put their names after "like Gecko;". Each mark is
 * filed under its first two characters, in either case, so that one pass finds
 * any of them. The compiler warns if two are filed in one place. */
#define PAIR(first, second) (((first)&31U) << 5 | ((second)&31U))

static const char *const crawler_marks[PAIR(~0U, ~0U) + 1] = {
    [PAIR('a', 'g')] = "agent",      [PAIR('b', 'o')] = "bot",
    [PAIR('c', 'o')] = "compatible", [PAIR('c', 'r')] = "crawl",
    [PAIR('f', 'e')] = "fetch",      [PAIR('g', 'e')] = "gecko;",
    [PAIR('g', 'o')] = "google-",    [PAIR('h', 't')] = "http",
    [PAIR('m', 'o')] = "monitor",    [PAIR('p', 'r')] = "preview",
    [PAIR('s', 'c')] = "scan",       [PAIR('s', 'p')] = "spider",
    [PAIR('-', 'g')] = "-google",    [PAIR('.', 'c')] = ".com",
};

/* Whether the mark at `offset` is part of the name of this maker of phones. */
static bool is_cubot(struct aka_str agent, size_t offset)
{
    return offset >= 2
           && aka_str_starts(aka_str_after(agent, offset - 2), "cubot");
}

static bool is_crawler(struct aka_str agent)
{
    const unsigned char *bytes = (const unsigned char *)agent.text;

    for (size_t i = 0; i + 2 < agent.length; i++) {
        const char *mark = crawler_marks[PAIR(bytes[i], bytes[i + 1])];
        struct aka_str rest = aka_str_after(agent, i);

        if (mark && aka_lower(rest.text[2]) == mark[2]
            && aka_str_starts(rest, mark) && !is_cubot(agent, i)) {
            return true;
        }
    }
    return contains(agent, "@", 0);
}

/* Every browser on iOS is Safari underneath, which may not resend a POST. */
static bool is_resending_browser(struct aka_str agent)
{
    return (contains(agent, "Chrome/", 0) || contains(agent, "Firefox/", 0))
           && !contains(agent, "iPhone", 1) && !contains(agent, "iPad", 1)
           && !is_crawler(agent);
}

static bool judge_agent(struct aka_str agent, struct aka_agent_cache *cache)
{
    if (!cache || agent.length > sizeof cache->text) {
        return is_resending_browser(agent);
    }
    if (agent.length != cache->length
        || memcmp(agent.text, cache->text, agent.length) != 0) {
        memcpy(cache->text, agent.text, agent.length);
        cache->length = (uint8_t)agent.length;
        cache->is_browser = is_resending_browser(agent);
    }
    return cache->is_browser;
}

static inline bool ends(struct aka_str word, const char *lower)
{
    size_t length = strlen(lower);

    return word.length >= length
           && aka_str_starts(aka_str_after(word, word.length - length), lower);
}

/* What follows "X-". A request's ID alone does not count, as pages send one. */
static bool names_proxy_extension(struct aka_str name)
{
    static const char *const prefixes[] = {
        "forwarded",
        "original",
        "real-",
        "proxy",
        "ssl",
        "scheme",
        "url-scheme",
        "varnish",
        "envoy-",
        "haproxy",
        "amz-cf-",
        "amzn-trace-id",
        "azure-",
        "appgw-",
        "arr-",
        "akamai-",
        "cloud-trace-context",
        "sucuri-",
    };

    for (size_t i = 0; i < AKA_COUNT_OF(prefixes); i++) {
        if (aka_str_starts(name, prefixes[i])) {
            return true;
        }
    }
    return false;
}

/* Most proxies pass on the client's address, each under a name of its own that
 * ends alike: X-Real-IP, True-Client-IP, CF-Connecting-IP, X-Azure-ClientIP. */
static bool names_proxy(struct aka_str name)
{
    if (ends(name, "-ip") || ends(name, "clientip") || ends(name, "-via")) {
        return true;
    }
    switch (name.length > 0 ? aka_lower(name.text[0]) : 0) {
    case 'a':
        return aka_str_starts(name, "akamai-");
    case 'c':
        return aka_str_is(name, "cdn-loop") || aka_str_starts(name, "cf-")
               || aka_str_starts(name, "cloudfront-");
    case 'f':
        return aka_str_starts(name, "forwarded")
               || aka_str_starts(name, "fastly-")
               || aka_str_is(name, "front-end-https");
    case 'x':
        return aka_str_strip(&name, "x-") && names_proxy_extension(name);
    default:
        return aka_str_is(name, "via")
               || aka_str_is(name, "surrogate-capability");
    }
}

static bool names_scheme(struct aka_str name)
{
    return aka_str_is(name, "authorization")
           || aka_str_is(name, "proxy-authorization")
           || aka_str_is(name, "www-authenticate")
           || aka_str_is(name, "proxy-authenticate");
}

/* Browsers send the first only to secure origins. Elsewhere a navigation has
 * the second, and what a page asks for has the third. */
static bool names_page(struct aka_str name)
{
    return aka_str_is(name, "sec-fetch-site")
           || aka_str_is(name, "upgrade-insecure-requests")
           || aka_str_is(name, "referer");
}

unsigned aka_header_traits(const char *name, size_t name_length,
                           const char *value, size_t value_length,
                           struct aka_agent_cache *cache)
{
    struct aka_str key = {name, name_length};
    struct aka_str text = {value, value_length};

    if (aka_str_is(key, "user-agent")) {
        return judge_agent(text, cache) ? AKA_TRAIT_BROWSER_AGENT : 0;
    }
    if (aka_str_is(key, "connection")) {
        return aka_str_lists(text, "keep-alive") ? AKA_TRAIT_KEEP_ALIVE : 0;
    }
    /* Node's fetch() sends "*" here, and Sec-Fetch-Mode too. */
    if (aka_str_is(key, "accept-language")) {
        return text.length > 1 ? AKA_TRAIT_LANGUAGE : 0;
    }
    if (names_page(key)) {
        return AKA_TRAIT_PAGE;
    }
    /* These schemes authenticate the connection, not the request. */
    if (names_scheme(key)) {
        return aka_str_lists(text, "ntlm") || aka_str_lists(text, "negotiate")
                   ? AKA_TRAIT_STOCK
                   : 0;
    }
    if (names_proxy(key)) {
        return AKA_TRAIT_PROXIED;
    }
    /* No list has every proxy's header. Android's web views send this one. */
    return aka_str_starts(key, "x-") && !aka_str_is(key, "x-requested-with")
               ? AKA_TRAIT_EXTENSION
               : 0;
}

enum aka_client aka_classify(const struct aka_settings *settings,
                             unsigned traits, const struct aka_address *peer)
{
    if (traits & AKA_TRAIT_STOCK) {
        return AKA_CLIENT_STOCK;
    }
    if (traits & AKA_TRAIT_PROXIED) {
        return AKA_CLIENT_PROXY;
    }
    if (aka_settings_protects(settings, peer)
        || ((traits & AKA_TRAIT_SAME_HOST || aka_address_is_localhost(peer))
            && aka_settings_protects_host(settings))) {
        return AKA_CLIENT_ADDRESS;
    }
    if (traits & AKA_TRAIT_OPAQUE) {
        return AKA_CLIENT_OPAQUE;
    }
    return (traits & (AKA_TRAITS_BROWSER | AKA_TRAIT_EXTENSION))
                   == AKA_TRAITS_BROWSER
               ? AKA_CLIENT_BROWSER
               : AKA_CLIENT_OTHER;
}

bool aka_client_is_closable(enum aka_client client, enum aka_policy policy)
{
    return client == AKA_CLIENT_BROWSER
           || (policy == AKA_POLICY_KNEE
               && (client == AKA_CLIENT_OTHER || client == AKA_CLIENT_OPAQUE));
}

const char *aka_client_name(enum aka_client client)
{
    static const char *const names[] = {
        [AKA_CLIENT_BROWSER] = "browser", [AKA_CLIENT_OPAQUE] = "opaque",
        [AKA_CLIENT_OTHER] = "other",     [AKA_CLIENT_PROXY] = "proxy",
        [AKA_CLIENT_ADDRESS] = "address", [AKA_CLIENT_STOCK] = "stock",
    };

    return names[client];
}
