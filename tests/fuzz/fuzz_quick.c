/* SPDX-License-Identifier: Apache-2.0 */
/* A sharing child looks at a request before httpd has parsed it. Only a whole
 * GET or HEAD has a kind, and it is the one that its path will be learned by.
 */
#include "fuzz.h"

#include "aka/share.h"

static void check_kind(uint64_t kind, const char *head, size_t length)
{
    size_t start = head[0] == 'G' ? strlen("GET ") : strlen("HEAD ");
    size_t end = start;

    REQUIRE(memcmp(head, "GET ", 4) == 0 || memcmp(head, "HEAD ", 5) == 0);
    REQUIRE(memcmp(head + length - 4, "\r\n\r\n", 4) == 0);
    while (head[end] != ' ' && head[end] != '?') {
        end++;
    }
    REQUIRE(kind == aka_quick_kind_of_path(head + start, end - start));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t kind = aka_quick_kind_of_head((const char *)data, size);
    struct aka_quick quick = {0};

    REQUIRE(aka_quick_kind_of_path((const char *)data, size) != 0);
    if (kind != 0) {
        check_kind(kind, (const char *)data, size);
    }
    REQUIRE(!aka_quick_is(&quick, kind));
    aka_quick_learn(&quick, kind, true, 0);
    REQUIRE(aka_quick_is(&quick, kind) == (kind != 0));
    return 0;
}
