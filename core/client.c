#include "aka/client.h"

#include <string.h>

#include "aka/words.h"

#define BROWSER_TRAITS                                                         \
    ((unsigned)(AKA_TRAIT_SAFE_METHOD | AKA_TRAIT_KEEP_ALIVE                   \
                | AKA_TRAIT_BROWSER_AGENT))

static bool lists(struct aka_word list, const char *lower)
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
static bool contains(struct aka_word text, const char *part, size_t anchor)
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

static unsigned agent_traits(struct aka_word agent)
{
    return is_resending_browser(agent) ? AKA_TRAIT_BROWSER_AGENT : 0;
}

static unsigned connection_traits(struct aka_word options)
{
    return lists(options, "keep-alive") ? AKA_TRAIT_KEEP_ALIVE : 0;
}

static unsigned proxy_traits(struct aka_word value)
{
    (void)value;
    return AKA_TRAIT_PROXIED;
}

/* These schemes authenticate the connection, not the request. */
static unsigned auth_traits(struct aka_word value)
{
    return lists(value, "ntlm") || lists(value, "negotiate") ? AKA_TRAIT_STOCK
                                                             : 0;
}

#define HEADER(name, traits_of)                                                \
    {                                                                          \
        name, sizeof(name) - 1, traits_of                                      \
    }

static const struct {
    const char *name;
    size_t length;
    unsigned (*traits_of)(struct aka_word value);
} headers[] = {
    HEADER("user-agent", agent_traits),
    HEADER("connection", connection_traits),
    HEADER("via", proxy_traits),
    HEADER("forwarded", proxy_traits),
    HEADER("x-forwarded-for", proxy_traits),
    HEADER("authorization", auth_traits),
    HEADER("proxy-authorization", auth_traits),
    HEADER("www-authenticate", auth_traits),
    HEADER("proxy-authenticate", auth_traits),
};

unsigned aka_header_traits(const char *name, size_t name_length,
                           const char *value, size_t value_length)
{
    struct aka_word key = {name, name_length};

    for (size_t i = 0; i < AKA_COUNT_OF(headers); i++) {
        if (name_length == headers[i].length
            && aka_word_starts(key, headers[i].name)) {
            return headers[i].traits_of((struct aka_word){value, value_length});
        }
    }
    return 0;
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
    return client == AKA_CLIENT_BROWSER || client == AKA_CLIENT_OPAQUE
           || (client == AKA_CLIENT_OTHER && policy == AKA_POLICY_KNEE);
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
