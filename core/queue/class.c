/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/queue/class.h"

#include <arpa/inet.h>
#include <stdio.h>

/* Of a longer text, only the start tells classes apart. */
#define TEXT_MAX 256

#define WORD(literal) ((struct aka_str){literal, sizeof(literal) - 1})

/* The text that a request has at each level of its route. */
struct parts {
    struct aka_str of[AKA_LEVEL_ROUTE + 1];
    struct aka_str extension;
};

struct text {
    char *bytes;
    size_t size;
    size_t length;
};

static struct aka_str before(struct aka_str word, char end)
{
    const char *found =
        word.length ? memchr(word.text, end, word.length) : NULL;

    word.length = found ? (size_t)(found - word.text) : word.length;
    return word;
}

static struct aka_str after(struct aka_str word, size_t length)
{
    return length < word.length
               ? (struct aka_str){word.text + length, word.length - length}
               : WORD("");
}

/* Takes a directory and its slash off the path. It is empty if none is left. */
static struct aka_str take_directory(struct aka_str *path)
{
    struct aka_str directory = before(*path, '/');

    directory.length =
        directory.length < path->length ? directory.length + 1 : 0;
    *path = after(*path, directory.length);
    return directory;
}

/* An extension is short and has only letters, unlike the end of "St._Ives". */
static struct aka_str extension_of(struct aka_str file)
{
    for (size_t length = 1; length <= 6 && length <= file.length; length++) {
        char c = aka_lower(file.text[file.length - length]);

        if (c == '.') {
            return after(file, file.length - length);
        }
        if ((c < 'a' || c > 'z') && !aka_is_digit(c)) {
            break;
        }
    }
    return WORD("");
}

static struct parts split(const struct aka_request *request)
{
    struct aka_str path = before(request->target, '?');
    struct aka_str query = after(request->target, path.length + 1);
    struct aka_str pair = before(query, '&');
    struct aka_str name = before(pair, '=');
    struct parts parts;

    /* A word with no `=` is a value, as in the `?1712` that defeats a cache. */
    name.length = name.length < pair.length ? name.length + 1 : 0;
    path = after(path, 1);
    parts.of[AKA_LEVEL_HOST] = request->host;
    parts.of[AKA_LEVEL_DIRECTORY] = take_directory(&path);
    parts.of[AKA_LEVEL_SUBDIRECTORY] = take_directory(&path);
    parts.of[AKA_LEVEL_PATH] = path;
    parts.of[AKA_LEVEL_QUERY] = query.length ? WORD("?") : WORD("");
    parts.of[AKA_LEVEL_NAME] = name;
    parts.of[AKA_LEVEL_VALUE] = after(pair, name.length);
    parts.of[AKA_LEVEL_NAMES] = after(query, pair.length + 1);
    parts.extension = extension_of(path);
    return parts;
}

static void put(struct text *text, char c)
{
    if (text->length < text->size) {
        text->bytes[text->length++] = c;
    }
}

static void put_word(struct text *text, struct aka_str word)
{
    for (size_t i = 0; i < word.length; i++) {
        put(text, word.text[i]);
    }
}

static void put_folded(struct text *text, struct aka_str word)
{
    for (size_t i = 0; i < word.length && text->length < text->size; i++) {
        if (!aka_is_digit(word.text[i])) {
            put(text, word.text[i]);
        }
        else if (i == 0 || !aka_is_digit(word.text[i - 1])) {
            put(text, '*');
        }
    }
}

static void put_names(struct text *text, struct aka_str query)
{
    while (query.length > 0 && text->length < text->size) {
        struct aka_str pair = before(query, '&');
        struct aka_str name = before(pair, '=');

        if (name.length < pair.length) {
            put(text, '&');
            put_folded(text, name);
            put(text, '=');
        }
        query = after(query, pair.length + 1);
    }
}

/* A host's digits are kept, since site1 and site2 are two tenants. */
static void put_part(struct text *text, const struct parts *parts,
                     enum aka_level level)
{
    struct aka_str word = parts->of[level];

    if (level == AKA_LEVEL_HOST) {
        for (size_t i = 0; i < word.length; i++) {
            put(text, aka_lower(word.text[i]));
        }
    }
    else if (level == AKA_LEVEL_NAMES) {
        put_names(text, word);
    }
    else {
        put_folded(text, word);
    }
}

/* New paths are pooled by extension, so that a new image is told from a flood
 * of new pages. */
static void put_pool(struct text *text, const struct parts *parts,
                     enum aka_level level)
{
    put(text, '*');
    if (level == AKA_LEVEL_DIRECTORY || level == AKA_LEVEL_SUBDIRECTORY) {
        put(text, '/');
    }
    else if (level == AKA_LEVEL_PATH) {
        put_folded(text, parts->extension);
    }
}

static bool is_ipv4(const struct aka_address *address)
{
    static const uint8_t mapped[12] = {[10] = 0xff, [11] = 0xff};

    return memcmp(address->bytes, mapped, sizeof mapped) == 0;
}

static size_t prefix_bytes(const struct aka_address *address,
                           enum aka_level level)
{
    if (level == AKA_LEVEL_NETWORK) {
        return is_ipv4(address) ? 15 : 6;
    }
    return is_ipv4(address) ? 16 : 8;
}

/* A class's text starts with its parent's key and a tag. */
static struct text begin(char *bytes, uint64_t parent, unsigned tag)
{
    memcpy(bytes, &parent, sizeof parent);
    bytes[sizeof parent] = (char)tag;
    return (struct text){bytes, TEXT_MAX, sizeof parent + 1};
}

static uint64_t key_of(const struct aka_hasher *hasher, const struct text *text)
{
    return hasher->hash(text->bytes, text->length, hasher->secret);
}

static uint64_t key_at(const struct aka_request *request,
                       const struct parts *parts, enum aka_level level,
                       uint64_t parent, bool is_pooled,
                       const struct aka_hasher *hasher)
{
    char bytes[TEXT_MAX];
    struct text text = begin(bytes, parent, 2 * level + is_pooled);

    if (level == AKA_LEVEL_PATH) {
        put_word(&text, request->method);
    }
    if (is_pooled) {
        put_pool(&text, parts, level);
    }
    else if (level <= AKA_LEVEL_ROUTE) {
        put_part(&text, parts, level);
    }
    else {
        put_word(&text,
                 (struct aka_str){(const char *)request->client.bytes,
                                  prefix_bytes(&request->client, level)});
    }
    return key_of(hasher, &text);
}

struct aka_classes aka_classes_of(const struct aka_request *request,
                                  const struct aka_hasher *hasher,
                                  aka_sighting_fn *sight, void *context)
{
    struct parts parts = split(request);
    struct aka_classes classes = {0};
    char bytes[TEXT_MAX];
    struct text text;

    for (unsigned level = 0; level < AKA_LEVELS; level++) {
        /* New clients are pooled once, by address and not also by network. */
        uint64_t parent = level == AKA_LEVEL_HOST || level > AKA_LEVEL_ROUTE
                              ? 0
                              : classes.keys[level - 1];
        uint64_t key = key_at(request, &parts, level, parent, false, hasher);
        bool has_text = level == AKA_LEVEL_ADDRESS
                        || (level <= AKA_LEVEL_ROUTE && level != AKA_LEVEL_QUERY
                            && parts.of[level].length);

        if (level == AKA_LEVEL_HOST) {
            classes.host = key;
        }
        if (has_text && sight && !sight(key, context)) {
            key = key_at(request, &parts, level, parent, true, hasher);
            classes.pooled |= (uint16_t)(1U << level);
        }
        classes.keys[level] = key;
        if (level <= AKA_LEVEL_ROUTE) {
            classes.exact = classes.pooled
                                ? key_at(request, &parts, level, classes.exact,
                                         false, hasher)
                                : key;
        }
    }
    text = begin(bytes, classes.keys[AKA_LEVEL_HOST], 2 * AKA_LEVELS);
    put_folded(&text, parts.extension);
    classes.application = key_of(hasher, &text);
    return classes;
}

static void put_client(struct text *text, struct aka_address address,
                       enum aka_level level)
{
    size_t kept = prefix_bytes(&address, level);
    size_t skipped = is_ipv4(&address) ? 12 : 0;
    char name[INET6_ADDRSTRLEN + sizeof "/128"];

    memset(address.bytes + kept, 0, sizeof address.bytes - kept);
    inet_ntop(skipped ? AF_INET : AF_INET6, address.bytes + skipped, name,
              INET6_ADDRSTRLEN);
    if (kept < sizeof address.bytes) {
        snprintf(name + strlen(name), sizeof "/128", "/%u",
                 (uint8_t)(8 * (kept - skipped)));
    }
    put_word(text, (struct aka_str){name, strlen(name)});
}

static void put_route(struct text *text, const struct aka_request *request,
                      enum aka_level last, uint16_t pooled)
{
    struct parts parts = split(request);

    if (last >= AKA_LEVEL_PATH && request->method.length) {
        put_word(text, request->method);
        put(text, ' ');
    }
    for (unsigned level = 0; level <= last; level++) {
        if (level == AKA_LEVEL_DIRECTORY) {
            put(text, '/');
        }
        if (level == AKA_LEVEL_VALUE) {
            continue;
        }
        if (pooled & 1U << level) {
            put_pool(text, &parts, level);
        }
        else {
            put_part(text, &parts, level);
        }
    }
    if (last == AKA_LEVEL_DIRECTORY || last == AKA_LEVEL_SUBDIRECTORY
        || (last == AKA_LEVEL_QUERY && parts.of[last].length)) {
        put(text, '*');
    }
}

void aka_class_name(const struct aka_request *request, enum aka_level level,
                    uint16_t pooled, char *name, size_t size)
{
    char bytes[2 * TEXT_MAX];
    struct text text = {bytes, sizeof bytes, 0};
    size_t length = 0;

    if (level <= AKA_LEVEL_ROUTE) {
        put_route(&text, request, level, pooled);
    }
    else if (pooled & 1U << level) {
        put(&text, '*');
    }
    else {
        put_client(&text, request->client, level);
    }
    for (size_t i = 0; i < text.length; i++) {
        unsigned char c = (unsigned char)bytes[i];
        bool is_plain = c >= ' ' && c <= '~';

        if (length + (is_plain ? 1 : 3) >= size) {
            break;
        }
        length += (size_t)snprintf(name + length, size - length,
                                   is_plain ? "%c" : "%%%02X", c);
    }
    name[length] = '\0';
}
