/* SPDX-License-Identifier: Apache-2.0 */
/* A chart has a fixed height and any width. Text is placed by percentages, and
 * only the data is stretched, so labels stay legible on a narrow screen. */
#include "charts.h"

#include "aka/report/gaps.h"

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

static int row_of(uint64_t value, uint64_t top)
{
    return PLOT_BOTTOM - (int)(value * PLOT_HEIGHT / top);
}

static void open_chart(const struct aka_output *out, const char *kind,
                       const char *description)
{
    aka_putf(out,
             "<svg class=\"chart %s\" width=\"100%%\" height=\"%d\" "
             "role=\"img\" aria-label=\"%s\">\n",
             kind, CHART_HEIGHT, description);
}

/* Inside it, x runs from 0 to `width` and y is as outside. */
static void open_plot(const struct aka_output *out, unsigned width)
{
    aka_putf(out,
             "<svg viewBox=\"0 0 %u %d\" width=\"100%%\" height=\"%d\" "
             "preserveAspectRatio=\"none\">\n",
             width, CHART_HEIGHT, CHART_HEIGHT);
}

static void put_label(const struct aka_output *out, const char *kind,
                      struct aka_figure x, int y, const char *text)
{
    aka_putf(out, "<text class=\"%s\" x=\"%s%%\" y=\"%d\">%s</text>\n", kind,
             x.text, y, text);
}

static void put_level(const struct aka_output *out, const char *kind, int y)
{
    aka_putf(out, "<line class=\"%s\" x2=\"100%%\" y1=\"%d\" y2=\"%d\"/>\n",
             kind, y, y);
}

static void put_upright(const struct aka_output *out, const char *kind,
                        struct aka_figure x, int top)
{
    aka_putf(out,
             "<line class=\"%s\" x1=\"%s%%\" x2=\"%s%%\" y1=\"%d\" "
             "y2=\"%d\"/>\n",
             kind, x.text, x.text, top, PLOT_BOTTOM);
}

static void close_chart(const struct aka_output *out, const char *if_empty)
{
    put_level(out, "axis", PLOT_BOTTOM);
    if (if_empty) {
        put_label(out, "empty", across(1, 50), row_of(1, 4), if_empty);
    }
    aka_put(out, "</svg>\n");
}

static void put_gap_axis(const struct aka_output *out, unsigned end)
{
    put_label(out, "minor", across(0, end), LABEL_LINE, "0");
    for (size_t i = 0; i < aka_gap_tick_count; i++) {
        const struct aka_tick *tick = &aka_gap_ticks[i];
        unsigned position = aka_gap_position(tick->at_us);

        if (position < end) {
            put_upright(out, "grid", across(position, end), PLOT_TOP);
            put_label(out, tick->minor ? "minor middle" : "middle",
                      across(position, end), LABEL_LINE,
                      aka_duration((uint64_t)tick->at_us).text);
        }
    }
}

static unsigned bin_position(unsigned bin)
{
    return aka_gap_position(aka_bin_edge_us(bin));
}

static double density_of(const struct aka_vhost_report *vhost, unsigned bin)
{
    return (double)vhost->gaps[bin]
           / (bin_position(bin + 1) - bin_position(bin));
}

static void put_gap_bar(const struct aka_output *out,
                        const struct aka_vhost_report *vhost, unsigned bin,
                        double peak)
{
    aka_us low_us = aka_bin_edge_us(bin);
    aka_us high_us = aka_bin_edge_us(bin + 1);
    int height = 1 + (int)(density_of(vhost, bin) / peak * (PLOT_HEIGHT - 1));

    aka_putf(out,
             "<rect x=\"%u\" y=\"%d\" width=\"%u\" height=\"%d\">"
             "<title>%s to %s: %s</title></rect>\n",
             bin_position(bin), PLOT_BOTTOM - height,
             bin_position(bin + 1) - bin_position(bin), height,
             aka_duration((uint64_t)low_us).text,
             aka_duration((uint64_t)high_us).text,
             aka_grouped(vhost->gaps[bin]).text);
}

static void put_gap_bars(const struct aka_output *out,
                         const struct aka_vhost_report *vhost, unsigned end)
{
    double peak = 0;

    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        peak = density_of(vhost, bin) > peak ? density_of(vhost, bin) : peak;
    }
    open_plot(out, end);
    for (unsigned bin = 0; bin < AKA_BINS; bin++) {
        if (vhost->gaps[bin] > 0) {
            put_gap_bar(out, vhost, bin, peak);
        }
    }
    aka_put(out, "</svg>\n");
}

static void put_mark(const struct aka_output *out, const char *name,
                     aka_us at_us, unsigned end)
{
    unsigned position = aka_gap_position(at_us);
    const char *anchor = position < end / 4 ? "start" : "middle";

    put_upright(out, "timeout", across(position, end), PLOT_TOP - 6);
    aka_putf(
        out, "<text class=\"timeout %s\" x=\"%s%%\" y=\"%d\">%s %s</text>\n",
        position > end - end / 4 ? "end" : anchor, across(position, end).text,
        PLOT_TOP - 11, name, aka_duration((uint64_t)at_us).text);
}

void aka_chart_gaps(const struct aka_output *out,
                    const struct aka_vhost_report *vhost, bool has_timeout)
{
    unsigned end = aka_gap_axis_end(vhost);

    open_chart(out, "gaps", "Histogram of the gaps between requests");
    put_gap_axis(out, end);
    put_gap_bars(out, vhost, end);
    put_upright(out, "ceiling",
                across(aka_gap_position(vhost->ceiling_us), end), PLOT_TOP);
    put_mark(out, has_timeout ? "timeout" : "KeepAliveTimeout",
             has_timeout ? vhost->timeout_us : vhost->ceiling_us, end);
    close_chart(out, aka_gaps_total(vhost) ? NULL : "None seen yet");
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

static void put_columns(const struct aka_output *out, const char *kind,
                        const struct aka_period *periods, unsigned steps,
                        enum aka_peak peak, uint64_t top)
{
    aka_putf(out, "<path class=\"%s\" d=\"", kind);
    for (unsigned i = 0; i < steps; i++) {
        if (periods[i].peaks[peak] > 0) {
            aka_putf(out, "M%u %dV%dh1V%dz", i, PLOT_BOTTOM,
                     row_of(periods[i].peaks[peak], top), PLOT_BOTTOM);
        }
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

void aka_chart_peaks(const struct aka_output *out,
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
