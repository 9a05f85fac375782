/* SPDX-License-Identifier: Apache-2.0 */
/* Scanning of strings: words, numbers, durations and sizes. None of it depends
 * on the locale, which belongs to the host. */
#ifndef AKA_STR_H
#define AKA_STR_H

#include <string.h>

#include "aka/base.h"

#define AKA_SIZE_MIN (UINT64_C(1) << 20)
#define AKA_SIZE_MAX (UINT64_C(1) << 50)

/* A string that need not be terminated. */
struct aka_str {
    const char *text;
    size_t length;
};

/* What follows the first `count` bytes, which it must have. */
static inline struct aka_str aka_str_after(struct aka_str str, size_t count)
{
    return (struct aka_str){str.text + count, str.length - count};
}

static inline bool aka_is_blank(char c)
{
    return c == ' ' || c == '\t';
}

/* Without the spaces and tabs that HTTP allows around a field's value. */
static inline struct aka_str aka_str_unpadded(struct aka_str str)
{
    while (str.length > 0 && aka_is_blank(str.text[0])) {
        str = aka_str_after(str, 1);
    }
    while (str.length > 0 && aka_is_blank(str.text[str.length - 1])) {
        str.length--;
    }
    return str;
}

/* The text without the white space around it. */
struct aka_str aka_str_trimmed(const char *text);

/* Takes the next word off a list separated by white space or commas. */
bool aka_str_next(struct aka_str *list, struct aka_str *word);

/* Takes what comes before `end` off the front of `rest`, and `end` itself. If
 * there is no `end`, it takes all, and leaves `rest` with a NULL text. */
struct aka_str aka_str_until(struct aka_str *rest, char end);

/* Takes the path off a request's target, which may be a whole URL, and leaves
 * the query. */
struct aka_str aka_target_path(struct aka_str *target);

static inline char aka_lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

/* These ignore the string's case. `lower` is in lower case, and has no byte
 * above "z" nor a backtick. Every header passes through them, so they are
 * inline and compare eight bytes at a time: a letter of `lower` has the bits
 * 0x60, and only there is the string's case bit, 0x20, overlooked. */
static inline bool aka_str_starts(struct aka_str str, const char *lower)
{
    size_t length = strlen(lower);
    size_t i = 0;

    if (str.length < length) {
        return false;
    }
    for (uint64_t got, wanted; i + sizeof got <= length; i += sizeof got) {
        memcpy(&got, str.text + i, sizeof got);
        memcpy(&wanted, lower + i, sizeof wanted);
        if ((got | (wanted & wanted >> 1 & UINT64_C(0x2020202020202020)))
            != wanted) {
            return false;
        }
    }
    for (; i < length; i++) {
        if (aka_lower(str.text[i]) != lower[i]) {
            return false;
        }
    }
    return true;
}

static inline bool aka_str_is(struct aka_str str, const char *lower)
{
    return str.length == strlen(lower) && aka_str_starts(str, lower);
}

/* Whether one word of a list is `lower`. Most lists have only one. */
static inline bool aka_str_lists(struct aka_str list, const char *lower)
{
    struct aka_str word = list;

    while (!aka_str_is(word, lower)) {
        if (!aka_str_next(&list, &word)) {
            return false;
        }
    }
    return true;
}

/* Takes `lower` off the front of the string, if it is there. */
bool aka_str_strip(struct aka_str *str, const char *lower);

/* Any other byte could be an escape sequence for a terminal, start a line in a
 * log, or make JSON invalid. */
static inline char aka_printable(char byte)
{
    return (char)(byte >= ' ' && byte <= '~' ? byte : '?');
}

static inline bool aka_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Takes the leading digits, of base 10 or 16, off `str`. Returns how many there
 * were, or 0 if they are more than 15, which might overflow. */
size_t aka_str_take_integer(struct aka_str *str, unsigned base,
                            uint64_t *number);

/* Digits with at most one decimal point. */
bool aka_str_number(struct aka_str str, double *number);

/* A number and a unit (ms, s, min or h, or a longer spelling), or a bare number
 * of seconds. It must lie between 1 ms and AKA_DURATION_MAX. */
bool aka_str_duration(struct aka_str str, aka_us *duration_us);

/* A number and a unit (K, M, G or T, with or without B or iB), in powers of
 * 1024. It must lie between AKA_SIZE_MIN and AKA_SIZE_MAX. */
bool aka_str_size(struct aka_str str, uint64_t *bytes);

/* A number above 0 and at most 100, and a percent sign. */
bool aka_str_percent(struct aka_str str, double *percent);

#endif
