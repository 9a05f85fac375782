/* SPDX-License-Identifier: Apache-2.0 */
/* From a client's text to names that can be shown anywhere. */
#include "aka/state/top.h"

#include <arpa/inet.h>

#include "state/shared_text.h"

#define CUT_MARK "..."
#define UNREAD "(unread)"
#define NETWORK_BYTES 8

struct name {
    char *text;
    size_t length; /* AKA_TEXT_SIZE once it has been cut */
};

static void append(struct name *name, const char *text, size_t length)
{
    for (size_t i = 0; i < length && name->length < AKA_TEXT_SIZE; i++) {
        name->text[name->length++] = aka_printable(text[i]);
    }
}

static void finish(const struct name *name)
{
    if (name->length < AKA_TEXT_SIZE) {
        name->text[name->length] = '\0';
    }
    else {
        memcpy(name->text + AKA_TEXT_SIZE - sizeof CUT_MARK, CUT_MARK,
               sizeof CUT_MARK);
    }
}

/* Without its port, or the brackets of an IPv6 address. */
static void append_host(struct name *name, struct aka_word host)
{
    char end = aka_word_strip(&host, "[") ? ']' : ':';

    for (size_t i = 0; i < host.length && host.text[i] != end; i++) {
        append(name, &(char){aka_lower(host.text[i])}, 1);
    }
}

static bool is_number(struct aka_word word)
{
    size_t digits = 0;

    while (digits < word.length && aka_is_digit(word.text[digits])) {
        digits++;
    }
    return digits > 0 && digits == word.length;
}

static void append_path(struct name *name, struct aka_word path)
{
    while (path.length > 0) {
        struct aka_word part = aka_word_until(&path, '/');

        if (is_number(part)) {
            part = (struct aka_word){"N", 1};
        }
        append(name, part.text, part.length);
        append(name, "/", path.text != NULL);
    }
}

static void append_query(struct name *name, struct aka_word query)
{
    for (const char *separator = "?"; query.length > 0;) {
        struct aka_word pair = aka_word_until(&query, '&');
        struct aka_word key = aka_word_until(&pair, '=');

        if (pair.text) {
            append(name, separator, 1);
            append(name, key.text, key.length);
            separator = "&";
        }
    }
}

static void append_address(struct name *name, const char *address)
{
    static const unsigned char zeroes[NETWORK_BYTES];
    unsigned char bytes[2 * NETWORK_BYTES];
    char text[INET6_ADDRSTRLEN];

    if (!strchr(address, ':') || inet_pton(AF_INET6, address, bytes) != 1
        || memcmp(bytes, zeroes, NETWORK_BYTES) == 0) {
        append(name, address, strlen(address));
        return;
    }
    memset(bytes + NETWORK_BYTES, 0, NETWORK_BYTES);
    inet_ntop(AF_INET6, bytes, text, sizeof text);
    append(name, text, strlen(text));
    append(name, "/64", 3);
}

void aka_top_name(struct aka_top_names *names, struct aka_word method,
                  struct aka_word host, struct aka_word target,
                  const char *address)
{
    struct name route = {names->of[AKA_TOP_ROUTES], 0};
    struct name client = {names->of[AKA_TOP_ADDRESSES], 0};
    struct aka_word path = aka_target_path(&target);

    if (method.length == 0) {
        append(&route, UNREAD, strlen(UNREAD));
    }
    else {
        append(&route, method.text, method.length);
        append(&route, " ", 1);
    }
    append_host(&route, host);
    append_path(&route, aka_word_until(&path, ';'));
    append_query(&route, target);
    finish(&route);
    append_address(&client, address);
    finish(&client);
}
