/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/gateway/hello.h"

/* From RFC 8446. */
#define RECORD_HEADER 5U
#define RECORD_MAX 16384U
#define MESSAGE_HEADER 4U
#define VERSION_AND_RANDOM 34U
#define HANDSHAKE 22
#define CLIENT_HELLO 1
#define SERVER_NAME 0
#define SUPPORTED_VERSIONS 43
#define TLS_1_3 0x0304

/* Each of these takes something off the front, or all that is left. */
static struct aka_str take(struct aka_str *bytes, size_t length)
{
    struct aka_str taken = {bytes->text,
                            length < bytes->length ? length : bytes->length};

    *bytes = (struct aka_str){bytes->text + taken.length,
                              bytes->length - taken.length};
    return taken;
}

static uint32_t take_number(struct aka_str *bytes, size_t width)
{
    struct aka_str digits = take(bytes, width);
    uint32_t number = 0;

    for (size_t i = 0; i < digits.length; i++) {
        number = number << 8 | (unsigned char)digits.text[i];
    }
    return number;
}

static struct aka_str take_vector(struct aka_str *bytes, size_t width)
{
    return take(bytes, take_number(bytes, width));
}

static void read_extensions(struct aka_hello *hello, struct aka_str message)
{
    struct aka_str extensions;

    take(&message, MESSAGE_HEADER + VERSION_AND_RANDOM);
    take_vector(&message, 1); /* the session's id */
    take_vector(&message, 2); /* ciphers */
    take_vector(&message, 1); /* compression */
    extensions = take_vector(&message, 2);
    hello->lacks_server_name = true;
    hello->lacks_tls_1_3 = true;
    while (extensions.length > 0) {
        uint32_t type = take_number(&extensions, 2);
        struct aka_str data = take_vector(&extensions, 2);
        struct aka_str versions = take_vector(&data, 1);

        hello->lacks_server_name &= type != SERVER_NAME;
        while (type == SUPPORTED_VERSIONS && versions.length > 0) {
            hello->lacks_tls_1_3 &= take_number(&versions, 2) != TLS_1_3;
        }
    }
}

struct aka_hello aka_hello_read(struct aka_str bytes)
{
    struct aka_hello hello = {0};
    struct aka_str rest = bytes;
    size_t missing = MESSAGE_HEADER; /* of the message */
    size_t seen = 0;
    uint32_t header = 0;

    while (missing > 0) {
        size_t at = bytes.length - rest.length;
        struct aka_str record;
        uint32_t length;

        if (rest.length > 0 && rest.text[0] != HANDSHAKE) {
            return hello;
        }
        if (rest.length < RECORD_HEADER) {
            hello.needed_bytes =
                at == 0 ? rest.length + 1 : at + RECORD_HEADER + missing;
            return hello;
        }
        take(&rest, RECORD_HEADER - 2);
        length = take_number(&rest, 2);
        if (length == 0 || length > RECORD_MAX) {
            return hello;
        }
        if (rest.length < length) {
            hello.needed_bytes = at + RECORD_HEADER + length;
            return hello;
        }
        record = take(&rest, length);
        for (size_t i = 0; i < length && seen + i < MESSAGE_HEADER; i++) {
            header = header << 8 | (unsigned char)record.text[i];
        }
        seen += length;
        if (seen >= MESSAGE_HEADER && header >> 24 != CLIENT_HELLO) {
            return hello;
        }
        missing = (size_t)aka_max(
            (int64_t)MESSAGE_HEADER
                + (seen >= MESSAGE_HEADER ? header & 0xffffff : 0)
                - (int64_t)seen,
            0);
        if (missing == 0 && at == 0) {
            read_extensions(&hello, record);
        }
    }
    return hello;
}
