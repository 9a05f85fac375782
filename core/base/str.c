/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/str.h"

#define SPELLINGS_MAX 10

/* So many fit in 64 bits, and in base 10 a double has them exactly. */
#define DIGITS_MAX 15U

struct unit {
    double factor;
    const char *spellings[SPELLINGS_MAX + 1];
};

/* httpd looks only at a unit's first letters, and so reads "500millis" as
 * minutes. Whole words cannot be misread. */
static const struct unit time_units[] = {
    {AKA_MS,
     {"ms", "msec", "msecs", "msecond", "mseconds", "millis", "millisec",
      "millisecs", "millisecond", "milliseconds"}},
    {AKA_SECOND, {"", "s", "sec", "secs", "second", "seconds"}},
    {60 * AKA_SECOND, {"mi", "min", "mins", "minute", "minutes"}},
    {3600 * AKA_SECOND, {"h", "hr", "hrs", "hour", "hours"}},
};

static const struct unit size_units[] = {
    {0x1p10, {"k", "kb", "ki", "kib"}},
    {0x1p20, {"m", "mb", "mi", "mib"}},
    {0x1p30, {"g", "gb", "gi", "gib"}},
    {0x1p40, {"t", "tb", "ti", "tib"}},
};

static const struct unit percent_unit = {1, {"%"}};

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
    return aka_is_digit(c) || c == '.';
}

/* Takes the leading characters that do (or do not) pass the test. */
static struct aka_str take(struct aka_str *text, bool (*test)(char),
                           bool passing)
{
    struct aka_str taken = {text->text, 0};

    while (taken.length < text->length
           && test(text->text[taken.length]) == passing) {
        taken.length++;
    }
    *text = aka_str_after(*text, taken.length);
    return taken;
}

struct aka_str aka_str_trimmed(const char *text)
{
    struct aka_str str = {text, strlen(text)};

    take(&str, is_space, true);
    while (str.length > 0 && is_space(str.text[str.length - 1])) {
        str.length--;
    }
    return str;
}

bool aka_str_next(struct aka_str *list, struct aka_str *word)
{
    take(list, is_separator, true);
    *word = take(list, is_separator, false);
    return word->length > 0;
}

struct aka_str aka_str_until(struct aka_str *rest, char end)
{
    const char *found =
        rest->length > 0 ? memchr(rest->text, end, rest->length) : NULL;
    struct aka_str str = {rest->text,
                          found ? (size_t)(found - rest->text) : rest->length};

    *rest = found ? (struct aka_str){found + 1, rest->length - str.length - 1}
                  : (struct aka_str){NULL, 0};
    return str;
}

struct aka_str aka_target_path(struct aka_str *target)
{
    struct aka_str path = aka_str_until(target, '?');

    if (path.length == 0 || path.text[0] == '/') {
        return path;
    }
    for (unsigned slashes = 0; slashes < 3; slashes++) {
        aka_str_until(&path, '/');
    }
    return path.text ? (struct aka_str){path.text - 1, path.length + 1}
                     : (struct aka_str){"/", 1};
}

bool aka_str_strip(struct aka_str *str, const char *lower)
{
    if (!aka_str_starts(*str, lower)) {
        return false;
    }
    *str = aka_str_after(*str, strlen(lower));
    return true;
}

size_t aka_str_take_integer(struct aka_str *str, unsigned base,
                            uint64_t *number)
{
    static const char digits[] = "0123456789abcdef";
    const char *digit;
    size_t count = 0;

    for (*number = 0; str->length > 0
                      && (digit = memchr(digits, aka_lower(*str->text), base));
         *str = aka_str_after(*str, 1)) {
        if (++count > DIGITS_MAX) {
            return 0;
        }
        *number = *number * base + (uint64_t)(digit - digits);
    }
    return count;
}

bool aka_str_number(struct aka_str str, double *number)
{
    double digits = 0;
    double divisor = 1;
    size_t points = 0;

    if (str.length > DIGITS_MAX) {
        return false;
    }
    for (size_t i = 0; i < str.length; i++) {
        if (!is_numeric(str.text[i])) {
            return false;
        }
        if (str.text[i] == '.') {
            points++;
            continue;
        }
        digits = digits * 10 + (str.text[i] - '0');
        divisor *= points > 0 ? 10 : 1;
    }
    *number = digits / divisor;
    return points <= 1 && str.length > points;
}

/* A number times its unit, or 0 if the string is not that. */
static double quantity(struct aka_str str, const struct unit *units,
                       size_t count)
{
    double number;

    aka_str_strip(&str, "+");
    if (!aka_str_number(take(&str, is_numeric, true), &number)) {
        return 0;
    }
    take(&str, is_space, true);
    for (const struct unit *unit = units; unit < units + count; unit++) {
        for (const char *const *name = unit->spellings; *name; name++) {
            if (aka_str_is(str, *name)) {
                return number * unit->factor;
            }
        }
    }
    return 0;
}

bool aka_str_duration(struct aka_str str, aka_us *duration_us)
{
    double rounded_us =
        quantity(str, time_units, AKA_COUNT_OF(time_units)) + 0.5;

    if (rounded_us < AKA_MS || rounded_us >= (double)(AKA_DURATION_MAX + 1)) {
        return false;
    }
    *duration_us = (aka_us)rounded_us;
    return true;
}

bool aka_str_size(struct aka_str str, uint64_t *bytes)
{
    double size = quantity(str, size_units, AKA_COUNT_OF(size_units));

    if (size < AKA_SIZE_MIN || size > AKA_SIZE_MAX) {
        return false;
    }
    *bytes = (uint64_t)size;
    return true;
}

bool aka_str_percent(struct aka_str str, double *percent)
{
    *percent = quantity(str, &percent_unit, 1);
    return *percent > 0 && *percent <= 100;
}
