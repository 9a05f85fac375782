/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void aka_put(const struct aka_writer *out, const char *text)
{
    out->write(out->context, text, strlen(text));
}

void aka_putf(const struct aka_writer *out, const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    aka_put(out, text);
}

/* `escape` is a format that takes the special character. */
static void put_escaped(const struct aka_writer *out, const char *text,
                        const char *special, const char *escape)
{
    while (*text) {
        size_t plain = strcspn(text, special);

        out->write(out->context, text, plain);
        text += plain;
        if (*text) {
            aka_putf(out, escape, *text++);
        }
    }
}

void aka_put_quoted(const struct aka_writer *out, const char *text)
{
    aka_put(out, "\"");
    put_escaped(out, text, "\"\\", "\\%c");
    aka_put(out, "\"");
}

void aka_put_html(const struct aka_writer *out, const char *text)
{
    put_escaped(out, text, "<>&\"'", "&#%d;");
}

void aka_put_query(const struct aka_writer *out, const char *text)
{
    put_escaped(out, text, "<>&\"'#%+=; ", "%%%02X");
}

struct aka_sentence aka_sentence(const char *format, ...)
{
    struct aka_sentence sentence;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(sentence.text, sizeof sentence.text, format, arguments);
    va_end(arguments);
    return sentence;
}

void aka_append(struct aka_sentence *sentence, const char *format, ...)
{
    size_t length = strlen(sentence->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(sentence->text + length, sizeof sentence->text - length, format,
              arguments);
    va_end(arguments);
}

struct aka_figure aka_decimal(uint64_t value, uint64_t scale)
{
    struct aka_figure figure = {{0}};
    uint64_t rest = value % scale;
    int length =
        snprintf(figure.text, sizeof figure.text, "%" PRIu64, value / scale);

    if (rest > 0) {
        figure.text[length++] = '.';
    }
    for (; rest > 0 && scale >= 10; rest %= scale) {
        scale /= 10;
        figure.text[length++] = (char)('0' + rest / scale);
    }
    return figure;
}

struct aka_figure aka_grouped(uint64_t count)
{
    struct aka_figure digits = aka_decimal(count, 1);
    struct aka_figure figure = {{0}};
    size_t total = strlen(digits.text);
    size_t length = 0;

    for (size_t i = 0; i < total; i++) {
        if (i > 0 && (total - i) % 3 == 0) {
            figure.text[length++] = ',';
        }
        figure.text[length++] = digits.text[i];
    }
    return figure;
}

/* A tenth is shown only where it matters. */
static struct aka_figure with_unit(uint64_t tenths, const char *unit)
{
    struct aka_figure figure =
        tenths < 100 ? aka_decimal(tenths, 10) : aka_grouped((tenths + 5) / 10);
    size_t length = strlen(figure.text);

    snprintf(figure.text + length, sizeof figure.text - length, "%s", unit);
    return figure;
}

struct aka_figure aka_duration(uint64_t duration_us)
{
    static const struct {
        uint64_t from_us;
        uint64_t size_us;
        const char *name;
    } units[] = {
        {172800 * AKA_SECOND, 86400 * AKA_SECOND, " days"},
        {7200 * AKA_SECOND, 3600 * AKA_SECOND, " h"},
        {120 * AKA_SECOND, 60 * AKA_SECOND, " min"},
        {AKA_SECOND, AKA_SECOND, " s"},
        {1, AKA_MS, " ms"},
        {0, AKA_SECOND, " s"},
    };
    size_t unit = 0;
    uint64_t twentieths;

    while (duration_us < units[unit].from_us) {
        unit++;
    }
    twentieths = duration_us / (units[unit].size_us / 20);
    return with_unit(twentieths < 200 ? (twentieths + 1) / 2 : twentieths / 2,
                     units[unit].name);
}

struct aka_figure aka_percent(uint64_t part, uint64_t whole)
{
    double share = part < whole ? (double)part / (double)whole : part > 0;
    uint64_t tenths = ((uint64_t)(share * 2000) + 1) / 2;

    if (tenths == 0 && part > 0) {
        return (struct aka_figure){"under 0.1%"};
    }
    return with_unit(tenths, "%");
}

struct aka_figure aka_size(uint64_t bytes)
{
    unsigned shift = bytes >> 31 ? 20 : 10;

    return with_unit((((bytes >> 10) * 20 >> shift) + 1) / 2,
                     shift == 20 ? " GB" : " MB");
}
