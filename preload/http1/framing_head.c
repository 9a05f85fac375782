/* SPDX-License-Identifier: Apache-2.0 */
#include "framing_head.h"

#include <string.h>

#include "aka/policy/client.h"

#define VERSION_PREFIX "HTTP/1."
#define VERSION_LENGTH (sizeof VERSION_PREFIX - 1 + 1)

static bool starts(struct aka_str text, const char *prefix)
{
    return text.length >= strlen(prefix)
           && memcmp(text.text, prefix, strlen(prefix)) == 0;
}

/* `text` has at least VERSION_LENGTH bytes. */
static bool parse_version(struct aka_message_head *head, struct aka_str text)
{
    char minor = text.text[VERSION_LENGTH - 1];

    head->is_http_1_0 = minor == '0';
    return starts(text, VERSION_PREFIX) && (minor == '0' || minor == '1');
}

bool aka_parse_request_line(struct aka_message_head *head, struct aka_str line)
{
    *head = (struct aka_message_head){.is_head_method = starts(line, "HEAD ")};
    if (head->is_head_method || starts(line, "GET ")) {
        head->traits = AKA_TRAIT_SAFE_METHOD;
    }
    return line.length > VERSION_LENGTH && !starts(line, "CONNECT ")
           && line.text[line.length - VERSION_LENGTH - 1] == ' '
           && parse_version(head,
                            aka_str_after(line, line.length - VERSION_LENGTH));
}

bool aka_parse_status_line(struct aka_message_head *head, struct aka_str line)
{
    uint64_t status;

    *head = (struct aka_message_head){0};
    if (line.length <= VERSION_LENGTH || line.text[VERSION_LENGTH] != ' '
        || !parse_version(head, line)) {
        return false;
    }
    line = aka_str_after(line, VERSION_LENGTH + 1);
    if (aka_str_take_integer(&line, 10, &status) != 3) {
        return false;
    }
    head->status = (uint16_t)status;

    /* After 101 comes another protocol. */
    return status >= 100 && status != 101
           && (line.length == 0 || line.text[0] == ' ');
}

static bool parse_length(struct aka_message_head *head, struct aka_str value)
{
    uint64_t length;

    if (aka_str_take_integer(&value, 10, &length) == 0 || value.length > 0
        || head->is_chunked || (head->has_length && head->length != length)) {
        return false;
    }
    head->has_length = true;
    head->length = length;
    return true;
}

static bool parse_coding(struct aka_message_head *head, struct aka_str value)
{
    if (head->is_chunked || head->has_length || head->is_http_1_0) {
        return false;
    }
    head->is_chunked = true;
    return aka_str_is(value, "chunked");
}

bool aka_parse_header(struct aka_parser *parser, enum aka_direction direction,
                      struct aka_str line, bool is_cut)
{
    struct aka_message_head *head = &parser->head;
    const char *colon = memchr(line.text, ':', line.length);
    struct aka_str name = {line.text, colon ? (size_t)(colon - line.text) : 0};
    struct aka_str value;

    /* A folded line, or a space before the colon, is read in several ways. */
    if (name.length == 0 || aka_is_blank(name.text[0])
        || aka_is_blank(colon[-1])) {
        return false;
    }
    value = aka_str_unpadded(aka_str_after(line, name.length + 1));

    /* Part of a value can show that a client needs protection, but not that
     * it needs none. */
    head->traits |=
        aka_header_traits(name.text, name.length, value.text, value.length,
                          &parser->agent)
        & (is_cut ? ~(unsigned)(AKA_TRAIT_BROWSER_AGENT | AKA_TRAIT_KEEP_ALIVE)
                  : ~0U);

    if (aka_str_is(name, "content-length")) {
        return !is_cut && parse_length(head, value);
    }
    if (aka_str_is(name, "transfer-encoding")) {
        return !is_cut && parse_coding(head, value);
    }
    if (aka_str_is(name, "connection")) {
        /* The usual value needs no splitting. */
        head->says_close |=
            !aka_str_is(value, "keep-alive") && aka_str_lists(value, "close");
        return !is_cut;
    }
    /* In a response, Upgrade is only an offer. */
    return direction == AKA_RESPONSES || !aka_str_is(name, "upgrade");
}

bool aka_parse_chunk_size(uint64_t *size, struct aka_str line)
{
    if (aka_str_take_integer(&line, 16, size) == 0) {
        return false;
    }
    line = aka_str_unpadded(line);
    return line.length == 0 || line.text[0] == ';';
}
