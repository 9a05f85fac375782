/* SPDX-License-Identifier: Apache-2.0 */
/* Learns which requests are for files that take no time to serve. */
#include "aka/share.h"

#include <string.h>

#include "state/digest.h"
#include "state/layout.h"

/* A file that took longer waited for a disk, an access check or a filter. */
#define QUICK_US (50 * AKA_MS)

uint64_t aka_quick_key(struct aka_word first, struct aka_word second)
{
    return aka_digest(aka_digest(AKA_DIGEST_START, first.text, first.length),
                      second.text, second.length)
           | 1;
}

/* Takes the text before `end` off the front, and that character too. */
static struct aka_word take_until(struct aka_word *text, char end)
{
    const char *found = memchr(text->text, end, text->length);
    struct aka_word taken = {text->text, found ? (size_t)(found - text->text)
                                               : text->length};
    size_t used = taken.length + (found != NULL);

    *text = (struct aka_word){text->text + used, text->length - used};
    return taken;
}

uint64_t aka_quick_key_of_head(const char *head, size_t length)
{
    struct aka_word rest = {head, length};
    struct aka_word line = take_until(&rest, '\n');
    struct aka_word method = take_until(&line, ' ');
    struct aka_word target = take_until(&line, ' ');
    struct aka_word host = {"", 0};

    if (!aka_word_is(method, "get") && !aka_word_is(method, "head")) {
        return 0;
    }
    while (rest.length > 2) {
        line = take_until(&rest, '\n');
        if (aka_word_starts(line, "authorization:")
            || aka_word_starts(line, "content-length:")
            || aka_word_starts(line, "transfer-encoding:")) {
            return 0;
        }
        if (aka_word_strip(&line, "host:")) {
            aka_word_next(&line, &host);
        }
    }
    return aka_word_is(rest, "\r\n") ? aka_quick_key(host, target) : 0;
}

static _Atomic uint64_t *entry_of(const struct aka_group *group, uint64_t key)
{
    return &group->state->header->quick[(key >> 1) % AKA_QUICK_ENTRIES];
}

/* Pages do not push files out, as they take no entry of their own. */
void aka_quick_learn(const struct aka_group *group, uint64_t key,
                     bool is_small_file, aka_us duration_us)
{
    bool is_quick = is_small_file && duration_us <= QUICK_US;

    if (key != 0 && is_quick != aka_quick_is(group, key)) {
        AKA_STORE(entry_of(group, key), is_quick ? key : 0);
    }
}

bool aka_quick_is(const struct aka_group *group, uint64_t key)
{
    return key != 0 && AKA_LOAD(entry_of(group, key)) == key;
}
