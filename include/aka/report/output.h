/* SPDX-License-Identifier: Apache-2.0 */
/* Where a report goes, and the ways of writing numbers and text to it. No
 * floating-point number is printed: its form depends on the locale, which a
 * PHP script in the same process can set. */
#ifndef AKA_REPORT_OUTPUT_H
#define AKA_REPORT_OUTPUT_H

#include "aka/base.h"

struct aka_writer {
    void (*write)(void *context, const char *text, size_t length);
    void *context;
};

void aka_put(const struct aka_writer *out, const char *text);

/* For short pieces: the result is cut off at 511 bytes. */
void aka_putf(const struct aka_writer *out, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* In double quotes, as JSON and Prometheus both want printable ASCII. */
void aka_put_quoted(const struct aka_writer *out, const char *text);

/* As the text of an HTML element or attribute. */
void aka_put_html(const struct aka_writer *out, const char *text);

/* As the value of a query parameter. */
void aka_put_query(const struct aka_writer *out, const char *text);

/* Printable ASCII. */
struct aka_sentence {
    char text[1024];
};

struct aka_sentence aka_sentence(const char *format, ...)
    __attribute__((format(printf, 1, 2)));

/* What does not fit is left out. */
void aka_append(struct aka_sentence *sentence, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* A number in writing. One that is returned lasts until the end of the
 * statement, so `aka_duration(x).text` can be passed to aka_putf(). */
struct aka_figure {
    char text[32];
};

/* `value / scale` in full. `scale` is a power of ten. */
struct aka_figure aka_decimal(uint64_t value, uint64_t scale);

/* For people: "1,234,567", "450 ms" or "2.5 min", "12%" or "0.4%", and
 * "700 MB" or "1.5 GB", which are powers of two. */
struct aka_figure aka_grouped(uint64_t count);
struct aka_figure aka_duration(uint64_t duration_us);
struct aka_figure aka_percent(uint64_t part, uint64_t whole);
struct aka_figure aka_size(uint64_t bytes);

#endif
