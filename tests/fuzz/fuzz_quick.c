/* SPDX-License-Identifier: Apache-2.0 */
/* A sharing child looks at a request before httpd has parsed it. Only a whole
 * GET or HEAD with no credentials has a key, and no other header changes it. */
#include "fuzz.h"

#include <strings.h>

#include "aka/share.h"

/* The key that the head has with one more header at its end. */
static uint64_t key_with(const char *head, size_t length, const char *header)
{
    size_t added = strlen(header) + 2;
    char *longer = malloc(length + added + 1);
    uint64_t key;

    REQUIRE(longer != NULL);
    memcpy(longer, head, length - 2);
    sprintf(longer + length - 2, "%s\r\n\r\n", header);
    key = aka_quick_key_of_head(longer, length + added);
    free(longer);
    return key;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *head = (const char *)data;
    uint64_t key = aka_quick_key_of_head(head, size);

    if (key == 0) {
        return 0;
    }
    REQUIRE(strncasecmp(head, "GET", 3) == 0
            || strncasecmp(head, "HEAD", 4) == 0);
    REQUIRE(memcmp(head + size - 3, "\n\r\n", 3) == 0);
    REQUIRE(aka_quick_key_of_head(head, size - 1) == 0);
    REQUIRE(key_with(head, size, "Accept: */*") == key);
    REQUIRE(key_with(head, size, "Authorization: NTLM a") == 0);
    return 0;
}
