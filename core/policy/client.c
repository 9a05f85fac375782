#include "aka/client.h"

#include <string.h>

#include "aka/words.h"

#define BROWSER_TRAITS                                                         \
    ((unsigned)(AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_KEEP_ALIVE                   \
                | AKA_TRAIT_BROWSER_AGENT))

static inline bool lists(struct aka_word list, const char *lower)
{
    struct aka_word word;

    while (aka_word_next(&list, &word)) {
        if (aka_word_is(word, lower)) {
            return true;
        }
    }
    return false;
}

/* Looks for the character at `anchor`, which should be a rare one. memmem()
 * takes longer to prepare than this takes to finish. */
static inline bool contains(struct aka_word text, const char *part,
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

/* Every browser on iOS is Safari underneath, which may not resend a POST. */
static bool is_resending_browser(struct aka_word agent)
{
    return (contains(agent, "Chrome/", 0) || contains(agent, "Firefox/", 0))
           && !contains(agent, "iPhone", 1) && !contains(agent, "iPad", 1);
}

static bool names_proxy(struct aka_word name)
{
    return aka_word_is(name, "via") || aka_word_is(name, "forwarded")
           || aka_word_is(name, "x-forwarded-for");
}

static bool names_scheme(struct aka_word name)
{
    return aka_word_is(name, "authorization")
           || aka_word_is(name, "proxy-authorization")
           || aka_word_is(name, "www-authenticate")
           || aka_word_is(name, "proxy-authenticate");
}

unsigned aka_header_traits(const char *name, size_t name_length,
                           const char *value, size_t value_length)
{
    struct aka_word key = {name, name_length};
    struct aka_word text = {value, value_length};

    if (aka_word_is(key, "user-agent")) {
        return is_resending_browser(text) ? AKA_TRAIT_BROWSER_AGENT : 0;
    }
    if (aka_word_is(key, "connection")) {
        return lists(text, "keep-alive") ? AKA_TRAIT_KEEP_ALIVE : 0;
    }
    /* These schemes authenticate the connection, not the request. */
    if (names_scheme(key)) {
        return lists(text, "ntlm") || lists(text, "negotiate") ? AKA_TRAIT_STOCK
                                                               : 0;
    }
    return names_proxy(key) ? AKA_TRAIT_PROXIED : 0;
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
    if (aka_settings_protects(settings, peer)) {
        return AKA_CLIENT_ADDRESS;
    }
    if (traits & AKA_TRAIT_OPAQUE) {
        return AKA_CLIENT_OPAQUE;
    }
    return (traits & BROWSER_TRAITS) == BROWSER_TRAITS ? AKA_CLIENT_BROWSER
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
