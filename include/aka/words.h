/* Scanning of text: words, numbers and durations. None of it depends on
 * the locale, which belongs to the host. */
#ifndef AKA_WORDS_H
#define AKA_WORDS_H

#include <string.h>

#include "aka/base.h"

/* A stretch of text that need not be terminated. */
struct aka_word {
    const char *text;
    size_t length;
};

/* The text without the white space around it. */
struct aka_word aka_word_trimmed(const char *text);

/* Takes the next word off a list separated by white space or commas. */
bool aka_word_next(struct aka_word *list, struct aka_word *word);

/* These ignore the word's case. `lower` is in lower case. Every header passes
 * through them, and inline, most are told apart by their length alone. */
static inline bool aka_word_starts(struct aka_word word, const char *lower)
{
    size_t length = strlen(lower);

    if (word.length < length) {
        return false;
    }
    for (size_t i = 0; i < length; i++) {
        int c = (unsigned char)word.text[i];

        if ((c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) != lower[i]) {
            return false;
        }
    }
    return true;
}

static inline bool aka_word_is(struct aka_word word, const char *lower)
{
    return word.length == strlen(lower) && aka_word_starts(word, lower);
}

/* Digits with at most one decimal point. */
bool aka_word_number(struct aka_word word, double *number);

/* A number and a unit (ms, s, min, mi, h), or a bare number of seconds. It
 * must lie between 1 ms and AKA_DURATION_MAX. */
bool aka_word_duration(struct aka_word word, aka_us *duration_us);

#endif
