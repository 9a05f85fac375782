#include "aka/words.h"

#include <string.h>

static const struct {
    const char *name;
    aka_us length_us;
} units[] = {
    {"", AKA_SECOND},        {"ms", AKA_MS},           {"s", AKA_SECOND},
    {"mi", 60 * AKA_SECOND}, {"min", 60 * AKA_SECOND}, {"h", 3600 * AKA_SECOND},
};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_separator(char c)
{
    return c == ',' || is_space(c);
}

static bool is_numeric(char c)
{
    return (c >= '0' && c <= '9') || c == '.';
}

/* Takes the leading characters that do (or do not) pass the test. */
static struct aka_word take(struct aka_word *text, bool (*test)(char),
                            bool passing)
{
    struct aka_word taken = {text->text, 0};

    while (taken.length < text->length
           && test(text->text[taken.length]) == passing) {
        taken.length++;
    }
    text->text += taken.length;
    text->length -= taken.length;
    return taken;
}

struct aka_word aka_word_trimmed(const char *text)
{
    struct aka_word word = {text, strlen(text)};

    take(&word, is_space, true);
    while (word.length > 0 && is_space(word.text[word.length - 1])) {
        word.length--;
    }
    return word;
}

bool aka_word_next(struct aka_word *list, struct aka_word *word)
{
    take(list, is_separator, true);
    *word = take(list, is_separator, false);
    return word->length > 0;
}

bool aka_word_number(struct aka_word word, double *number)
{
    /* More digits than this would not be exact, and no setting needs them. */
    const size_t longest = 15;
    double digits = 0;
    double divisor = 1;
    size_t points = 0;

    if (word.length > longest) {
        return false;
    }
    for (size_t i = 0; i < word.length; i++) {
        if (!is_numeric(word.text[i])) {
            return false;
        }
        if (word.text[i] == '.') {
            points++;
            continue;
        }
        digits = digits * 10 + (word.text[i] - '0');
        divisor *= points > 0 ? 10 : 1;
    }
    *number = digits / divisor;
    return points <= 1 && word.length > points;
}

bool aka_word_duration(struct aka_word word, aka_us *duration_us)
{
    double number;

    if (!aka_word_number(take(&word, is_numeric, true), &number)) {
        return false;
    }
    take(&word, is_space, true);
    for (size_t i = 0; i < AKA_COUNT_OF(units); i++) {
        double rounded_us = number * (double)units[i].length_us + 0.5;

        if (aka_word_is(word, units[i].name) && rounded_us >= AKA_MS
            && rounded_us < (double)(AKA_DURATION_MAX + 1)) {
            *duration_us = (aka_us)rounded_us;
            return true;
        }
    }
    return false;
}
