/* SPDX-License-Identifier: Apache-2.0 */
/* A chart has a fixed height and any width. Text is placed by percentages, and
 * only the data is stretched, so labels stay legible on a narrow screen. */
#include "charts.h"

/* In pixels from the top. */
#define PLOT_TOP 24
#define PLOT_HEIGHT 100
#define PLOT_BOTTOM (PLOT_TOP + PLOT_HEIGHT)
#define LABEL_LINE (PLOT_BOTTOM + 18)
#define CHART_HEIGHT (LABEL_LINE + 6)

/* With fewer, a young server would show as one block. */
#define STEPS_MIN 10

static struct aka_figure across(int64_t position, int64_t end)
{
    return aka_decimal((uint64_t)(position * 10000 / end), 100);
}

/* Rounded up, so that whatever is there shows. */
static int row_of(uint64_t value, uint64_t top)
{
    return PLOT_BOTTOM - (int)((value * PLOT_HEIGHT + top - 1) / top);
}

/* A piece of a path. */
static void put_column(const struct aka_writer *out, unsigned x, uint64_t value,
                       uint64_t top)
{
    if (value > 0) {
        aka_putf(out, "M%u %dV%dh1V%dz", x, PLOT_BOTTOM, row_of(value, top),
                 PLOT_BOTTOM);
    }
}

static void open_chart(const struct aka_writer *out, const char *kind,
                       const char *description)
{
    aka_putf(out,
             "<svg class=\"chart %s\" width=\"100%%\" height=\"%d\" "
             "role=\"img\" aria-label=\"%s\">\n",
             kind, CHART_HEIGHT, description);
}

/* Inside it, x runs from 0 to `width` and y is as outside. */
static void open_plot(const struct aka_writer *out, unsigned width)
{
    aka_putf(out,
             "<svg viewBox=\"0 0 %u %d\" width=\"100%%\" height=\"%d\" "
             "preserveAspectRatio=\"none\">\n",
             width, CHART_HEIGHT, CHART_HEIGHT);
}

static void put_label(const struct aka_writer *out, const char *kind,
                      struct aka_figure x, int y, const char *text)
{
    aka_putf(out, "<text class=\"%s\" x=\"%s%%\" y=\"%d\">%s</text>\n", kind,
             x.text, y, text);
}

static void put_level(const struct aka_writer *out, const char *kind, int y)
{
    aka_putf(out, "<line class=\"%s\" x2=\"100%%\" y1=\"%d\" y2=\"%d\"/>\n",
             kind, y, y);
}

static void put_upright(const struct aka_writer *out, const char *kind,
                        struct aka_figure x, int top)
{
    aka_putf(out,
             "<line class=\"%s\" x1=\"%s%%\" x2=\"%s%%\" y1=\"%d\" "
             "y2=\"%d\"/>\n",
             kind, x.text, x.text, top, PLOT_BOTTOM);
}

static void close_chart(const struct aka_writer *out, const char *if_empty)
{
    put_level(out, "axis", PLOT_BOTTOM);
    if (if_empty) {
        put_label(out, "empty", across(1, 50), row_of(1, 4), if_empty);
    }
    aka_put(out, "</svg>\n");
}

/* A bin is a step on a logarithmic axis, near enough. */
static void put_gap_axis(const struct aka_writer *out, unsigned end)
{
    for (aka_us at_us = 10 * AKA_MS;
         at_us <= 100 * AKA_SECOND && aka_bin_of(at_us) < end; at_us *= 10) {
        put_upright(out, "grid", across(aka_bin_of(at_us), end), PLOT_TOP);
        put_label(out, "middle", across(aka_bin_of(at_us), end), LABEL_LINE,
                  aka_duration((uint64_t)at_us).text);
    }
}

/* The later bins of a doubling cover less of such an axis, so bare counts would
 * draw a saw's teeth. */
static int64_t density_of(const struct aka_vhost_report *vhost, unsigned bin)
{
    return (int64_t)vhost->gaps[bin]
           * (AKA_BINS_PER_OCTAVE + bin % AKA_BINS_PER_OCTAVE);
}

void aka_chart_gaps(const struct aka_writer *out,
                    const struct aka_vhost_report *vhost)
{
    bool in_gateway = vhost->gateway_timeout_us > 0;
    aka_us mark_us = in_gateway ? vhost->gateway_timeout_us : vhost->timeout_us;
    unsigned saved = in_gateway ? aka_bin_of(vhost->ceiling_us) : AKA_BINS;
    unsigned mark = aka_bin_of(mark_us);
    unsigned end =
        aka_bin_of(aka_max(aka_max(vhost->ceiling_us, mark_us), AKA_SECOND));
    int64_t peak = 0;

    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        peak = aka_max(peak, density_of(vhost, bin));
        end = vhost->gaps[bin] > 0 && bin > end ? bin : end;
    }
    end += AKA_BINS_PER_OCTAVE / 2;
    open_chart(out, "gaps", "Histogram of the gaps between requests");
    put_gap_axis(out, end);
    open_plot(out, end);
    aka_put(out, "<path class=\"serving\" d=\"");
    for (unsigned bin = 0; bin < AKA_BINS && peak > 0; bin++) {
        aka_put(out, bin == saved ? "\"/><path class=\"saved\" d=\"" : "");
        put_column(out, bin, (uint64_t)density_of(vhost, bin), (uint64_t)peak);
    }
    aka_put(out, "\"/></svg>\n");
    put_upright(out, "timeout", across(mark, end), PLOT_TOP - 6);
    put_label(out, mark > end / 2 ? "timeout end" : "timeout",
              across(mark, end), PLOT_TOP - 11,
              aka_sentence("%s %s", in_gateway ? "kept for" : "timeout",
                           aka_duration((uint64_t)mark_us).text)
                  .text);
    close_chart(out, peak > 0 ? NULL : "None seen yet");
}

/* The least of 2, 4, 6, 8, 10, 20 and so on that is above `value`. */
static uint64_t round_above(uint64_t value)
{
    uint64_t unit = 1;

    while (value >= 10 * unit) {
        unit *= 10;
    }
    return (value / (2 * unit) + 1) * 2 * unit;
}

static void put_columns(const struct aka_writer *out, const char *kind,
                        const struct aka_period *periods, unsigned steps,
                        enum aka_peak peak, uint64_t top)
{
    aka_putf(out, "<path class=\"%s\" d=\"", kind);
    for (unsigned i = 0; i < steps; i++) {
        put_column(out, i, periods[i].peaks[peak], top);
    }
    aka_put(out, "\"/>\n");
}

static struct aka_figure peak_label(enum aka_peak peak, uint64_t value)
{
    if (peak == AKA_PEAK_DELAY_MS || peak == AKA_PEAK_TIMEOUT_MS) {
        return aka_duration(value * AKA_MS);
    }
    return peak == AKA_PEAK_MEMORY_MB ? aka_size(value * AKA_MB)
                                      : aka_grouped(value);
}

void aka_chart_peaks(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot, enum aka_scale scale,
                     enum aka_peak peak)
{
    aka_us step_us = aka_scale_step_us(scale);
    unsigned steps = (unsigned)aka_clamp(snapshot->age_us / step_us + 2,
                                         STEPS_MIN, AKA_SCALE_STEPS);
    const struct aka_period *periods =
        &snapshot->history.periods[scale][AKA_SCALE_STEPS - steps];
    int64_t highest = 0;
    uint64_t top;

    for (unsigned i = 0; i < steps; i++) {
        highest = aka_max(highest, periods[i].peaks[peak]);
    }
    top = round_above((uint64_t)highest);
    open_chart(out, "peaks", "Peaks over time");
    put_level(out, "grid", PLOT_TOP);
    open_plot(out, steps);
    put_columns(out, peak == AKA_PEAK_OCCUPIED ? "idle" : "serving", periods,
                steps, peak, top);
    if (peak == AKA_PEAK_OCCUPIED) {
        put_columns(out, "serving", periods, steps, AKA_PEAK_SERVING, top);
    }
    aka_put(out, "</svg>\n");
    put_label(out, "start", across(0, 1), PLOT_TOP - 5,
              highest > 0 ? peak_label(peak, top).text : "");
    put_label(
        out, "start", across(0, 1), LABEL_LINE,
        aka_sentence("%s ago", aka_duration((uint64_t)(steps * step_us)).text)
            .text);
    put_label(out, "end", across(1, 1), LABEL_LINE, "now");
    close_chart(out, highest > 0 ? NULL : "None");
}
