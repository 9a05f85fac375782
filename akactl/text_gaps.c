/* SPDX-License-Identifier: Apache-2.0 */
/* The gap histogram, drawn with characters. */
#include "text.h"

#include <string.h>

#include "aka/report/gaps.h"

#define COLUMNS_MIN 20U
#define COLUMNS_MAX 160U
#define MINOR_TICKS_COLUMNS 70U
#define EIGHTHS 8U

struct glyphs {
    const char *bars[EIGHTHS + 1];
    const char *mark;
    const char *axis;
    const char *tick;
    const char *marked_axis;
};

static const struct glyphs ascii = {
    {" ", ".", ".", ".", ":", ":", ":", "#", "#"}, "|", "-", "+", "^"};
static const struct glyphs unicode = {{" ", "\u2581", "\u2582", "\u2583",
                                       "\u2584", "\u2585", "\u2586", "\u2587",
                                       "\u2588"},
                                      "\u2502",
                                      "\u2500",
                                      "\u252c",
                                      "\u25b2"};

struct plot {
    const struct glyphs *glyphs;
    unsigned columns;
    unsigned end; /* the position at the right edge */
    unsigned marked;
    unsigned heights[COLUMNS_MAX]; /* in eighths of a row */
    bool ticked[COLUMNS_MAX];
};

static unsigned column_of(const struct plot *plot, aka_us duration_us)
{
    return aka_gap_position(duration_us) * plot->columns / plot->end;
}

/* Rounded up, so that a column with any gap in it shows. */
static void measure_bars(struct plot *plot,
                         const struct aka_vhost_report *vhost, unsigned rows)
{
    double counts[COLUMNS_MAX];
    double peak = 0;

    for (unsigned i = 0; i < plot->columns; i++) {
        counts[i] = aka_gaps_between(vhost, i * plot->end / plot->columns,
                                     (i + 1) * plot->end / plot->columns);
        peak = counts[i] > peak ? counts[i] : peak;
    }
    for (unsigned i = 0; i < plot->columns; i++) {
        if (counts[i] > 0) {
            plot->heights[i] =
                1 + (unsigned)(counts[i] / peak * (rows * EIGHTHS - 1));
        }
    }
}

static void put_row(const struct aka_output *out, const struct plot *plot,
                    unsigned row)
{
    unsigned length = plot->columns;

    while (length > plot->marked + 1
           && plot->heights[length - 1] <= row * EIGHTHS) {
        length--;
    }
    for (unsigned i = 0; i < length; i++) {
        int64_t fill = aka_clamp(
            (int64_t)plot->heights[i] - (int64_t)row * EIGHTHS, 0, EIGHTHS);

        aka_put(out, fill == 0 && i == plot->marked ? plot->glyphs->mark
                                                    : plot->glyphs->bars[fill]);
    }
    aka_put(out, "\n");
}

/* Writes the labels that have room into `line`, and notes their columns. */
static void place_labels(struct plot *plot, char *line)
{
    size_t used = 1;

    memset(line, ' ', plot->columns);
    line[0] = '0';
    plot->ticked[0] = true;
    for (size_t i = 0; i < aka_gap_tick_count; i++) {
        const struct aka_tick *tick = &aka_gap_ticks[i];
        struct aka_figure label = aka_duration((uint64_t)tick->at_us);
        size_t length = strlen(label.text);
        unsigned column = column_of(plot, tick->at_us);
        size_t start =
            (size_t)aka_max((int64_t)column - (int64_t)length / 2, 0);

        if (start > used && start + length <= plot->columns
            && (!tick->minor || plot->columns >= MINOR_TICKS_COLUMNS)) {
            memcpy(line + start, label.text, length);
            used = start + length;
            plot->ticked[column] = true;
        }
    }
    line[used] = '\0';
}

static void put_axis(const struct aka_output *out, struct plot *plot)
{
    const struct glyphs *glyphs = plot->glyphs;
    char labels[COLUMNS_MAX + 1];

    place_labels(plot, labels);
    for (unsigned i = 0; i < plot->columns; i++) {
        const char *plain = plot->ticked[i] ? glyphs->tick : glyphs->axis;

        aka_put(out, i == plot->marked ? glyphs->marked_axis : plain);
    }
    aka_putf(out, "\n%s\n", labels);
}

void aka_text_gaps(const struct aka_output *out,
                   const struct aka_snapshot *snapshot,
                   const struct aka_vhost_report *vhost,
                   const struct aka_text_style *style)
{
    bool has_timeout = aka_timeout_applies(snapshot);
    struct plot plot = {
        .glyphs = style->unicode ? &unicode : &ascii,
        .columns =
            (unsigned)aka_clamp(style->columns, COLUMNS_MIN, COLUMNS_MAX),
        .end = aka_gap_axis_end(vhost),
    };

    if (aka_gaps_total(vhost) == 0) {
        aka_put(out, "\nNo connection has been reused yet.\n");
        return;
    }
    aka_putf(out, "\nGaps between requests: %s (%s%s)\n",
             aka_describe_gaps(vhost, has_timeout).text,
             plot.glyphs->marked_axis,
             has_timeout ? "" : " is KeepAliveTimeout");
    plot.marked =
        column_of(&plot, has_timeout ? vhost->timeout_us : vhost->ceiling_us);
    measure_bars(&plot, vhost, style->bar_rows);
    for (unsigned row = style->bar_rows; row-- > 0;) {
        put_row(out, &plot, row);
    }
    put_axis(out, &plot);
}
