/* SPDX-License-Identifier: Apache-2.0 */
#include "text.h"

#include <string.h>

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "aka/report/highlights.h"

#define LABEL_COLUMNS 16
#define VALUE_COLUMNS 7
#define CELL_COLUMNS 8
#define NOTE_COLUMN (LABEL_COLUMNS + 1 + VALUE_COLUMNS + 2)

/* The cursor is at column `indent`, where further lines start too. */
static void put_wrapped(const struct aka_writer *out, const char *text,
                        unsigned indent, unsigned columns)
{
    size_t used = indent;

    while (*text) {
        size_t length = strcspn(text, " ");

        if (used > indent && used + 1 + length > columns) {
            aka_putf(out, "\n%*s", (int)indent, "");
            used = indent;
        }
        else if (used > indent) {
            aka_put(out, " ");
            used++;
        }
        out->write(out->context, text, length);
        used += length;
        text += length + strspn(text + length, " ");
    }
    aka_put(out, "\n");
}

static void put_highlights(const struct aka_writer *out,
                           struct aka_highlights list,
                           const struct aka_text_style *style)
{
    for (unsigned i = 0; i < list.count; i++) {
        aka_putf(out, "%-*s %*s  ", LABEL_COLUMNS, list.items[i].label,
                 VALUE_COLUMNS, list.items[i].value.text);
        put_wrapped(out, list.items[i].note, NOTE_COLUMN,
                    (unsigned)aka_max(style->columns, 80));
    }
}

/* After an empty line. */
static void put_paragraph(const struct aka_writer *out, const char *text,
                          const struct aka_text_style *style)
{
    if (*text) {
        aka_put(out, "\n");
        put_wrapped(out, text, 0, style->columns);
    }
}

/* Returns whether there is more to tell. */
static bool put_verdict(const struct aka_writer *out,
                        const struct aka_snapshot *snapshot,
                        const struct aka_text_style *style)
{
    struct aka_advice advice = aka_advice_of(snapshot);

    aka_putf(out, "Adaptive keep-alive: %s\n",
             aka_describe_host(snapshot).text);
    if (aka_is_inactive(snapshot)) {
        put_paragraph(out, aka_explain(snapshot, snapshot->vhosts).text, style);
        return false;
    }
    put_paragraph(out, advice.finding.text, style);
    if (*advice.remedy.text) {
        put_wrapped(out, advice.remedy.text, 0, style->columns);
    }
    if (*advice.rule.text) {
        aka_putf(out, "\n    %s\n", advice.rule.text);
    }
    aka_put(out, "\n");
    put_highlights(out, aka_flow_of(snapshot), style);
    return true;
}

static void put_incidents(const struct aka_writer *out,
                          const struct aka_snapshot *snapshot,
                          const struct aka_text_style *style)
{
    for (uint32_t i = 0; i < snapshot->history.incident_count; i++) {
        const struct aka_shortage *each = &snapshot->history.incidents[i];
        struct aka_figure date = aka_shortage_date(snapshot, each);

        aka_putf(out, "%s%s  ", i == 0 ? "\nThe last incidents\n" : "",
                 date.text);
        put_wrapped(out, aka_describe_shortage(each).text,
                    (unsigned)strlen(date.text) + 2,
                    (unsigned)aka_max(style->columns, 80));
    }
}

void aka_text_advice(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot,
                     const struct aka_text_style *style)
{
    if (put_verdict(out, snapshot, style)) {
        put_highlights(out, aka_peaks_of(snapshot), style);
        for (uint32_t i = 0; *aka_describe_setup(snapshot, i).text; i++) {
            put_paragraph(out, aka_describe_setup(snapshot, i).text, style);
        }
        put_incidents(out, snapshot, style);
    }
}

/* The name comes last, where it may be of any length. */
static void put_top_row(const struct aka_writer *out,
                        struct aka_top_cells cells, const char *name,
                        unsigned columns)
{
    for (unsigned i = 0; i < columns; i++) {
        aka_putf(out, "%*s",
                 CELL_COLUMNS - 1 + (i > 0) + (i == AKA_TOP_COLUMNS_NOW),
                 cells.of[i].text);
    }
    aka_putf(out, "  %s\n", name);
}

void aka_text_top(const struct aka_writer *out,
                  const struct aka_snapshot *snapshot,
                  const struct aka_text_style *style)
{
    /* A narrow screen has better use for the last column. */
    unsigned columns =
        AKA_TOP_COLUMNS - (style->cuts_lines && style->columns < 100);

    put_verdict(out, snapshot, style);
    if (snapshot->variant == AKA_VARIANT_SHIM) {
        put_paragraph(out,
                      "The shim lists no routes or addresses; the module does.",
                      style);
        return;
    }
    aka_putf(out, "\n%-*s In the last %s\n",
             (int)AKA_TOP_COLUMNS_NOW * CELL_COLUMNS - 1, "Now",
             aka_duration((uint64_t)snapshot->top.window_us).text);
    for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
        const struct aka_top_list *list = &snapshot->top.lists[kind];

        aka_put(out, kind > 0 ? "\n" : "");
        put_top_row(out, aka_top_headings, aka_top_titles[kind], columns);
        for (uint32_t i = 0; i < list->count && i < style->top_rows; i++) {
            put_top_row(out, aka_top_cells_of(&list->rows[i]),
                        list->rows[i].name, columns);
        }
    }
    for (uint32_t i = 0; i < snapshot->top.long_count && i < style->top_rows;
         i++) {
        const struct aka_note *note = &snapshot->top.long_running[i];

        aka_put(out, i == 0 ? "\n    pid     age  Long-running request\n" : "");
        aka_putf(out, "%7d %7s  %s\n", (int)note->pid,
                 aka_duration(
                     (uint64_t)aka_since(note->stamp_us, snapshot->taken_us))
                     .text,
                 note->text);
    }
}

static void put_vhosts(const struct aka_writer *out,
                       const struct aka_snapshot *snapshot,
                       const struct aka_text_style *style)
{
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        if (!vhost->is_shown || aka_is_inactive(snapshot)) {
            continue;
        }
        aka_putf(out, "\n%s %s", i == 0 ? "Server" : "Virtual host",
                 vhost->name);
        if (vhost->learns_apart) {
            aka_putf(out, "%smode %s, policy %s\n", *vhost->name ? ": " : "",
                     aka_mode_name(vhost->mode),
                     aka_policy_name(vhost->policy));
            put_wrapped(out, aka_explain(snapshot, vhost).text, 0,
                        style->columns);
        }
        else {
            aka_put(out, "\n");
        }
        if (snapshot->variant == AKA_VARIANT_MODULE) {
            put_highlights(out, aka_usage_of(vhost), style);
        }
        if (aka_vhost_is_active(snapshot, vhost)) {
            put_highlights(out, aka_highlights_of(snapshot, vhost), style);
        }
    }
    if (snapshot->vhosts_hidden > 0) {
        aka_putf(out,
                 "\n%s more not shown: --vhost NAME shows one, and --json "
                 "has all.\n",
                 aka_grouped(snapshot->vhosts_hidden).text);
    }
}

void aka_text_watch(const struct aka_writer *out,
                    const struct aka_snapshot *snapshot,
                    const struct aka_text_style *style)
{
    put_verdict(out, snapshot, style);
    put_vhosts(out, snapshot, style);
}

void aka_text_status(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot,
                     const struct aka_text_style *style)
{
    aka_text_advice(out, snapshot, style);
    put_vhosts(out, snapshot, style);
}
