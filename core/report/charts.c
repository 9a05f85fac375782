/* SPDX-License-Identifier: Apache-2.0 */
/* A chart has a fixed height and any width. Text is placed by percentages, and
 * only the data is stretched, so labels stay legible on a narrow screen. */
#include "charts.h"

#include "aka/report/gaps.h"

/* In pixels from the top. */
#define PLOT_TOP 24
#define PLOT_HEIGHT 140
#define PLOT_BOTTOM (PLOT_TOP + PLOT_HEIGHT)
#define LABEL_LINE (PLOT_BOTTOM + 18)
#define CHART_HEIGHT (LABEL_LINE + 6)

#define HISTORY_MINUTES                                                        \
    (AKA_HISTORY_POINTS * AKA_HISTORY_STEP_US / AKA_SECOND / 60)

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
             "<rect class=\"%s\" x=\"%u\" y=\"%d\" width=\"%u\" height=\"%d\">"
             "<title>%s to %s: %s</title></rect>\n",
             low_us + high_us <= 2 * vhost->timeout_us ? "within" : "beyond",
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

static void put_timeout_mark(const struct aka_output *out,
                             const struct aka_vhost_report *vhost, unsigned end)
{
    unsigned position = aka_gap_position(vhost->timeout_us);
    const char *anchor = position < end / 5 ? "start" : "middle";

    put_upright(out, "ceiling",
                across(aka_gap_position(vhost->ceiling_us), end), PLOT_TOP);
    put_upright(out, "timeout", across(position, end), PLOT_TOP - 6);
    aka_putf(out,
             "<text class=\"timeout %s\" x=\"%s%%\" y=\"%d\">timeout %s"
             "</text>\n",
             position > end - end / 5 ? "end" : anchor,
             across(position, end).text, PLOT_TOP - 11,
             aka_duration((uint64_t)vhost->timeout_us).text);
}

void aka_chart_gaps(const struct aka_output *out,
                    const struct aka_vhost_report *vhost)
{
    unsigned end = aka_gap_axis_end(vhost);

    open_chart(out, "gaps", "Histogram of the gaps between requests");
    put_gap_axis(out, end);
    put_gap_bars(out, vhost, end);
    put_timeout_mark(out, vhost, end);
    close_chart(out, aka_gaps_total(vhost) ? NULL : "None seen yet");
}

/* Has `steps` of `size` each, in `unit`. */
static void put_time_axis(const struct aka_output *out, int steps, int size,
                          const char *unit)
{
    put_label(out, "end", across(1, 1), LABEL_LINE, "now");
    for (int ago = 1; ago < steps; ago++) {
        struct aka_figure x = across(steps - ago, steps);

        put_upright(out, "grid", x, PLOT_TOP);
        aka_putf(
            out,
            "<text class=\"middle\" x=\"%s%%\" y=\"%d\">&minus;%d %s</text>\n",
            x.text, LABEL_LINE, ago * size, unit);
    }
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

static void put_timeout_line(const struct aka_output *out,
                             const uint32_t *history_ms, uint64_t top_ms)
{
    open_plot(out, AKA_HISTORY_POINTS);
    aka_put(out, "<path class=\"timeout\" d=\"");
    for (unsigned i = 0; i < AKA_HISTORY_POINTS; i++) {
        if (history_ms[i] > 0) {
            aka_putf(out, "%c%u %dh1", i > 0 && history_ms[i - 1] ? 'L' : 'M',
                     i, row_of(history_ms[i], top_ms));
        }
    }
    aka_put(out, "\"/></svg>\n");
}

void aka_chart_timeout(const struct aka_output *out,
                       const struct aka_vhost_report *vhost)
{
    int64_t peak_ms = 0;
    uint64_t top_ms;

    for (unsigned i = 0; i < AKA_HISTORY_POINTS; i++) {
        peak_ms = aka_max(peak_ms, vhost->history_timeout_ms[i]);
    }
    top_ms =
        round_above((uint64_t)aka_max(peak_ms, vhost->timeout_us / AKA_MS));
    open_chart(out, "timeouts", "The timeout over the last minutes");
    put_time_axis(out, HISTORY_MINUTES, 1, "min");
    put_level(out, "grid", PLOT_TOP);
    put_level(out, "grid", row_of(1, 2));
    put_timeout_line(out, vhost->history_timeout_ms, top_ms);
    put_label(out, "start", across(0, 1), PLOT_TOP - 5,
              aka_duration(top_ms * AKA_MS).text);
    put_label(out, "start", across(0, 1), row_of(1, 2) - 5,
              aka_duration(top_ms * AKA_MS / 2).text);
    close_chart(out, peak_ms > 0 ? NULL : "No traffic lately");
}

/* From the bottom up. The last is those in a handshake or closing. */
static const char *const worker_layers[] = {"serving", "idle", "silent",
                                            "other"};

static uint32_t workers_below(const struct aka_moment *moment, unsigned layer)
{
    const uint32_t sums[] = {0, moment->serving, moment->serving + moment->idle,
                             moment->serving + moment->idle + moment->silent,
                             moment->occupied};

    return sums[layer];
}

static void put_column(const struct aka_output *out, unsigned x, int from,
                       int to)
{
    if (from != to) {
        aka_putf(out, "M%u %dV%dh1V%dz", x, from, to, from);
    }
}

static void put_worker_layer(const struct aka_output *out,
                             const struct aka_moment *history, unsigned layer,
                             uint64_t top)
{
    aka_putf(out, "<path class=\"%s\" d=\"", worker_layers[layer]);
    for (unsigned i = 0; i < AKA_HISTORY_POINTS; i++) {
        put_column(out, i, row_of(workers_below(&history[i], layer), top),
                   row_of(workers_below(&history[i], layer + 1), top));
    }
    aka_put(out, "\"/>\n");
}

void aka_chart_workers(const struct aka_output *out,
                       const struct aka_snapshot *snapshot)
{
    uint32_t capacity = snapshot->workers.capacity;
    uint64_t top = (uint64_t)aka_max(capacity, 1);
    bool any = false;

    for (unsigned i = 0; i < AKA_HISTORY_POINTS; i++) {
        top = (uint64_t)aka_max((int64_t)top, snapshot->history[i].occupied);
        any |= snapshot->history[i].known;
    }
    open_chart(out, "workers", "What workers did over the last minutes");
    put_time_axis(out, HISTORY_MINUTES, 1, "min");
    open_plot(out, AKA_HISTORY_POINTS);
    for (unsigned layer = 0; layer < AKA_COUNT_OF(worker_layers); layer++) {
        put_worker_layer(out, snapshot->history, layer, top);
    }
    aka_put(out, "</svg>\n");
    put_level(out, "ceiling", row_of(capacity ? capacity : top, top));
    aka_putf(out, "<text x=\"0\" y=\"%d\">%s workers</text>\n",
             row_of(capacity ? capacity : top, top) - 5,
             aka_grouped(capacity ? capacity : top).text);
    close_chart(out, any ? NULL : "No traffic lately");
}

static void put_peaks(const struct aka_output *out,
                      const struct aka_snapshot *snapshot, enum aka_peak peak,
                      const char *kind, uint64_t top)
{
    open_plot(out, AKA_DAY_POINTS);
    aka_putf(out, "<path class=\"%s\" d=\"", kind);
    for (unsigned i = 0; i < AKA_DAY_POINTS; i++) {
        put_column(out, i, PLOT_BOTTOM,
                   row_of(snapshot->day[i].peaks[peak], top));
    }
    aka_put(out, "\"/></svg>\n");
}

static struct aka_figure peak_label(enum aka_peak peak, uint64_t value)
{
    if (peak == AKA_PEAK_DELAY_MS) {
        return aka_duration(value * AKA_MS);
    }
    return peak == AKA_PEAK_MEMORY_MB ? aka_size(value * AKA_MB)
                                      : aka_grouped(value);
}

void aka_chart_day(const struct aka_output *out,
                   const struct aka_snapshot *snapshot, enum aka_peak peak)
{
    uint64_t highest = aka_day_peak(snapshot, peak);
    uint64_t top = round_above(highest);

    open_chart(out, "day", "The peaks of the last day");
    put_time_axis(out, 4, 6, "h");
    put_level(out, "grid", PLOT_TOP);
    put_peaks(out, snapshot, peak, peak == AKA_PEAK_OCCUPIED ? "idle" : "peak",
              top);
    if (peak == AKA_PEAK_OCCUPIED) {
        put_peaks(out, snapshot, AKA_PEAK_SERVING, "serving", top);
    }
    if (highest > 0) {
        put_label(out, "start", across(0, 1), PLOT_TOP - 5,
                  peak_label(peak, top).text);
    }
    close_chart(out, highest > 0 ? NULL : "None");
}
