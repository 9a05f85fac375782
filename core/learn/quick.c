/* SPDX-License-Identifier: Apache-2.0 */
/* Learns which kinds of request are files that take no time to serve. */
#include "aka/share.h"

#include <string.h>

#include "state/digest.h"

/* A file that took longer waited for a disk, a directory service or the like,
 * or just for the CPU, so one such sample is soon forgiven. */
#define QUICK_US (50 * AKA_MS)
#define DOUBTS_AFTER_SLOW 2U
#define DOUBTS_AFTER_SCRIPT 16U

/* Paths with the same first directory and the same extension are of a kind. */
uint64_t aka_quick_kind_of_path(const char *path, size_t length)
{
    const char *query = memchr(path, '?', length);
    size_t end = query ? (size_t)(query - path) : length;
    const char *slash = end > 1 ? memchr(path + 1, '/', end - 1) : NULL;
    size_t dot = end;
    uint64_t kind =
        aka_digest(AKA_DIGEST_START, path, slash ? (size_t)(slash - path) : 0);

    while (dot > 0 && path[dot - 1] != '.' && path[dot - 1] != '/') {
        dot--;
    }
    if (dot > 0 && path[dot - 1] == '.') {
        kind = aka_digest(kind, path + dot - 1, end - dot + 1);
    }
    return kind | 1;
}

uint64_t aka_quick_kind_of_head(const char *head, size_t length)
{
    const char *path = memchr(head, ' ', length);
    const char *end;

    if (length < sizeof "HEAD " || memcmp(head + length - 4, "\r\n\r\n", 4) != 0
        || (memcmp(head, "GET ", 4) != 0 && memcmp(head, "HEAD ", 5) != 0)) {
        return 0;
    }
    path++;
    end = memchr(path, ' ', length - (size_t)(path - head));
    return end ? aka_quick_kind_of_path(path, (size_t)(end - path)) : 0;
}

uint64_t aka_quick_kind_of_handler(const char *handler)
{
    return aka_digest(~AKA_DIGEST_START, handler, strlen(handler)) | 1;
}

static size_t place_of(const struct aka_quick *quick, uint64_t kind)
{
    return (kind >> 1) % AKA_COUNT_OF(quick->kinds);
}

void aka_quick_learn(struct aka_quick *quick, uint64_t kind, bool is_file,
                     aka_us duration_us)
{
    size_t place = place_of(quick, kind);
    uint8_t *doubts = &quick->doubts[place];

    if (quick->kinds[place] != kind) {
        quick->kinds[place] = kind;
        *doubts = 0;
    }
    if (!is_file) {
        *doubts = DOUBTS_AFTER_SCRIPT;
    }
    else if (duration_us > QUICK_US) {
        *doubts = (uint8_t)aka_max(*doubts, DOUBTS_AFTER_SLOW);
    }
    else if (*doubts > 0) {
        --*doubts;
    }
}

bool aka_quick_is(const struct aka_quick *quick, uint64_t kind)
{
    size_t place = place_of(quick, kind);

    return kind != 0 && quick->kinds[place] == kind
           && quick->doubts[place] == 0;
}
