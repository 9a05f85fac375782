/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/gateway/head.h"

#include <strings.h>

/* httpd refuses a request that follows more than these. */
#define BLANK_LINES_MAX 10U

#define CRLF_BYTES 2U

/* From the PROXY protocol's specification. */
#define PROXY_MIN 15U
#define PROXY_V1_MAX 107U
#define PROXY_V2_FIXED 16U
#define PROXY_V2_SIGNATURE "\r\n\r\n\0\r\nQUIT\n"

static bool is_visible(struct aka_str word)
{
    for (size_t i = 0; i < word.length; i++) {
        if ((unsigned char)word.text[i] <= ' ') {
            return false;
        }
    }
    return word.length > 0;
}

static bool read_number(struct aka_str word, unsigned base, uint64_t *number)
{
    return aka_str_take_integer(&word, base, number) > 0 && word.length == 0;
}

static struct aka_span span_of(struct aka_str word, struct aka_str bytes)
{
    return (struct aka_span){word.text ? (uint32_t)(word.text - bytes.text) : 0,
                             (uint32_t)word.length};
}

static void read_request_line(struct aka_head *head, struct aka_str line,
                              struct aka_str bytes)
{
    struct aka_str method = aka_str_until(&line, ' ');
    struct aka_str target = aka_str_until(&line, ' ');

    head->method = span_of(method, bytes);
    head->target = span_of(target, bytes);
    head->is_tunnel = aka_str_is(method, "connect");
    head->is_http_1_1 = aka_str_is(line, "http/1.1");
    head->is_doubtful |=
        !is_visible(method) || !is_visible(target)
        || !(head->is_http_1_1 || aka_str_is(line, "http/1.0"));
    head->lines = 0;
    /* With no version it is HTTP/0.9, which has no fields. Unless a tab stood
     * for the space, which httpd may let pass. */
    head->part = line.length == 0 && is_visible(method) && is_visible(target)
                     ? AKA_HEAD_DONE
                     : AKA_HEAD_FIELDS;
}

static void read_field(struct aka_head *head, struct aka_str line,
                       struct aka_str bytes)
{
    size_t length = line.length;
    struct aka_str name = aka_str_until(&line, ':');

    head->is_doubtful |= name.length == length || !is_visible(name);
    if (aka_str_is(name, "host")) {
        head->host = span_of(aka_str_unpadded(line), bytes);
    }
    else if (aka_str_is(name, "content-length")) {
        head->is_doubtful |=
            head->has_length
            || !read_number(aka_str_unpadded(line), 10, &head->body_bytes);
        head->has_length = true;
    }
    else if (aka_str_is(name, "transfer-encoding")) {
        head->is_chunked = true;
    }
    else if (aka_str_is(name, "expect")) {
        head->is_doubtful = true;
        head->expects_continue =
            head->is_http_1_1
            && aka_str_is(aka_str_unpadded(line), "100-continue");
    }
}

static void end_fields(struct aka_head *head,
                       const struct aka_head_limits *limits)
{
    uint64_t end = head->next + head->body_bytes;

    head->head_bytes = head->next;
    if (head->is_tunnel) {
        head->part = AKA_HEAD_DONE;
    }
    else if (head->is_chunked) {
        /* It may be a stream, whose sender waits for answers on the way. */
        head->is_doubtful = true;
        head->part = AKA_HEAD_CHUNKS;
    }
    else {
        head->is_doubtful |=
            end > limits->buffer_bytes
            || (limits->body_bytes && head->body_bytes > limits->body_bytes);
        head->next = end < UINT32_MAX ? (uint32_t)end : UINT32_MAX;
        head->part = AKA_HEAD_BODY;
    }
}

static void read_chunk_size(struct aka_head *head, struct aka_str line)
{
    uint64_t size;

    if (!read_number(aka_str_unpadded(aka_str_until(&line, ';')), 16, &size)) {
        head->part = AKA_HEAD_DONE;
    }
    else if (size == 0) {
        head->part = AKA_HEAD_TRAILERS;
    }
    else {
        size += head->next + CRLF_BYTES;
        head->next = size < UINT32_MAX ? (uint32_t)size : UINT32_MAX;
    }
}

static void read_line(struct aka_head *head, struct aka_str line,
                      struct aka_str bytes,
                      const struct aka_head_limits *limits)
{
    if (line.length > 0 && line.text[line.length - 1] == '\r') {
        line.length--;
    }
    else {
        head->is_doubtful = true;
    }
    if (head->part == AKA_HEAD_CHUNKS) {
        read_chunk_size(head, line);
    }
    else if (head->part == AKA_HEAD_TRAILERS) {
        head->part = line.length > 0 ? AKA_HEAD_TRAILERS : AKA_HEAD_DONE;
    }
    else if (head->part == AKA_HEAD_LINE && line.length > 0) {
        read_request_line(head, line, bytes);
    }
    else if (head->part == AKA_HEAD_LINE) {
        head->is_doubtful |= ++head->lines > BLANK_LINES_MAX;
    }
    else if (line.length > 0) {
        head->is_doubtful |= ++head->lines > limits->fields && limits->fields;
        read_field(head, line, bytes);
    }
    else {
        end_fields(head, limits);
    }
}

/* Returns false if there is no further whole line. */
static bool read_next_line(struct aka_head *head, struct aka_str bytes,
                           const struct aka_head_limits *limits)
{
    size_t from = (size_t)aka_max(head->next, head->searched);
    uint32_t longest =
        head->part == AKA_HEAD_LINE ? limits->line_bytes : limits->field_bytes;
    struct aka_str line;
    const char *end;

    if (from >= bytes.length) {
        return false;
    }
    end = memchr(bytes.text + from, '\n', bytes.length - from);
    line = aka_str_after(bytes, head->next);
    line.length = end ? (size_t)(end - line.text) : line.length;
    head->is_doubtful |= line.length > longest;
    head->searched = head->next + (uint32_t)line.length;
    if (end) {
        head->next = head->searched + 1;
        read_line(head, line, bytes, limits);
    }
    return end != NULL;
}

enum aka_head_verdict aka_head_read(struct aka_head *head, struct aka_str bytes,
                                    const struct aka_head_limits *limits)
{
    while (head->part != AKA_HEAD_BODY && head->part != AKA_HEAD_DONE
           && read_next_line(head, bytes, limits)) {
    }
    if (head->part == AKA_HEAD_BODY && bytes.length >= head->next) {
        head->part = AKA_HEAD_DONE;
    }
    if (head->part == AKA_HEAD_DONE || bytes.length >= limits->buffer_bytes) {
        return AKA_HEAD_READY;
    }
    return head->is_doubtful ? AKA_HEAD_DOUBTFUL : AKA_HEAD_PARTIAL;
}

struct aka_str aka_head_field(const struct aka_head *head, struct aka_str bytes,
                              const char *name)
{
    struct aka_str value = {"", 0};

    bytes.length = (size_t)aka_min((int64_t)bytes.length, head->head_bytes);
    while (bytes.length > 0) {
        struct aka_str line = aka_str_until(&bytes, '\n');
        struct aka_str found = aka_str_until(&line, ':');

        if (found.length == strlen(name)
            && strncasecmp(found.text, name, found.length) == 0) {
            value = aka_str_unpadded(aka_str_until(&line, '\r'));
        }
    }
    return value;
}

void aka_proxy_header_source(struct aka_str header, struct aka_address *address)
{
    const unsigned char *octets = (const unsigned char *)header.text;
    struct aka_address source = {{[10] = 0xff, 0xff}};
    size_t size;

    if (aka_str_strip(&header, "proxy tcp")) {
        aka_str_until(&header, ' ');
        aka_address_parse(address, aka_str_until(&header, ' '));
        return;
    }
    /* The 13th byte has the version and the command, and the 14th the family.
     */
    if (header.length < PROXY_V2_FIXED || octets[12] != 0x21) {
        return;
    }
    size = octets[13] == 0x11 ? 4 : octets[13] == 0x21 ? sizeof source : 0;
    if (size > 0 && header.length >= PROXY_V2_FIXED + size) {
        memcpy(source.bytes + sizeof source - size, octets + PROXY_V2_FIXED,
               size);
        *address = source;
    }
}

int aka_proxy_header_length(struct aka_str bytes)
{
    const unsigned char *octets = (const unsigned char *)bytes.text;
    const char *end;
    size_t length;

    if (bytes.length < PROXY_MIN) {
        return 0;
    }
    if (memcmp(bytes.text, "PROXY", strlen("PROXY")) == 0) {
        length = (size_t)aka_min((int64_t)bytes.length, PROXY_V1_MAX);
        end = memchr(bytes.text, '\n', length);
        if (end) {
            return (int)(end + 1 - bytes.text);
        }
        return length < PROXY_V1_MAX ? 0 : -1;
    }
    if (memcmp(bytes.text, PROXY_V2_SIGNATURE, sizeof PROXY_V2_SIGNATURE - 1)
        != 0) {
        return -1;
    }
    if (bytes.length < PROXY_V2_FIXED) {
        return 0;
    }
    length = PROXY_V2_FIXED + ((size_t)octets[PROXY_V2_FIXED - 2] << 8)
             + octets[PROXY_V2_FIXED - 1];
    if (length > AKA_PROXY_HEADER_MAX) {
        return -1;
    }
    return bytes.length < length ? 0 : (int)length;
}
