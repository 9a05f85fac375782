/* SPDX-License-Identifier: Apache-2.0 */
#include "text.h"

#include <string.h>

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "aka/report/highlights.h"

#define LABEL_COLUMNS 17
#define VALUE_COLUMNS 10
#define NOTE_COLUMN (LABEL_COLUMNS + 1 + VALUE_COLUMNS + 2)

void aka_text_title(const struct aka_output *out,
                    const struct aka_snapshot *snapshot)
{
    aka_put(out, "Adaptive keep-alive: ");
    aka_put_variant(out, snapshot);
    aka_put(out, "\n");
}

/* The cursor is at column `indent`, where further lines start too. */
static void put_wrapped(const struct aka_output *out, const char *text,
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

/* The bar has those that serve, those otherwise occupied, and the free. */
static void put_workers(const struct aka_output *out,
                        const struct aka_workers *workers,
                        const struct aka_text_style *style)
{
    static const char *const cells[2][3] = {{"#", "=", "."},
                                            {"\u2588", "\u2592", "\u00b7"}};
    int64_t whole = aka_max(aka_max(workers->capacity, workers->occupied), 1);

    aka_putf(out, "%-*s ", LABEL_COLUMNS, "Workers");
    for (int64_t cell = 0; cell < VALUE_COLUMNS; cell++) {
        int64_t worker = (2 * cell + 1) * whole / VALUE_COLUMNS / 2;
        int kind = (worker >= workers->in_state[AKA_WORKER_SERVING])
                   + (worker >= workers->occupied);

        aka_put(out, cells[style->unicode][kind]);
    }
    aka_put(out, "  ");
    put_wrapped(out, aka_describe_workers(workers).text, NOTE_COLUMN,
                (unsigned)aka_max(style->columns, 80));
}

static void put_highlights(const struct aka_output *out,
                           const struct aka_highlights *list)
{
    for (unsigned i = 0; i < list->count; i++) {
        aka_putf(out, "%-*s %*s  %s\n", LABEL_COLUMNS, list->items[i].label,
                 VALUE_COLUMNS, list->items[i].value.text, list->items[i].note);
    }
}

void aka_text_summary(const struct aka_output *out,
                      const struct aka_snapshot *snapshot,
                      const struct aka_vhost_report *vhost,
                      const struct aka_text_style *style)
{
    struct aka_highlights list = aka_highlights_of(snapshot, vhost);
    struct aka_sentence remark = aka_remark(snapshot, vhost);

    if (aka_activity_of(snapshot, vhost) != AKA_ACTIVITY_INACTIVE) {
        aka_putf(out, "%s %s%smode %s, policy %s\n",
                 vhost == snapshot->vhosts ? "Server" : "Virtual host",
                 vhost->name, *vhost->name ? ": " : "",
                 aka_mode_name(vhost->mode), aka_policy_name(vhost->policy));
    }
    put_wrapped(out, aka_explain(snapshot, vhost).text, 0, style->columns);
    if (*remark.text) {
        put_wrapped(out, remark.text, 0, style->columns);
    }
    if (aka_vhost_is_active(snapshot, vhost)) {
        aka_put(out, "\n");
        put_workers(out, &snapshot->workers, style);
        put_highlights(out, &list);
    }
}

/* After an empty line. */
static void put_paragraph(const struct aka_output *out, const char *text,
                          const struct aka_text_style *style)
{
    if (*text) {
        aka_put(out, "\n");
        put_wrapped(out, text, 0, style->columns);
    }
}

void aka_text_advice(const struct aka_output *out,
                     const struct aka_snapshot *snapshot,
                     const struct aka_text_style *style)
{
    struct aka_advice advice = aka_advice_of(snapshot);
    struct aka_highlights list = aka_advice_figures(snapshot);

    aka_text_title(out, snapshot);
    put_paragraph(out, advice.finding.text, style);
    put_paragraph(out, advice.remedy.text, style);
    if (advice.verdict != AKA_VERDICT_UNKNOWN) {
        aka_put(out, "\n");
        put_workers(out, &snapshot->workers, style);
        put_highlights(out, &list);
        put_paragraph(out, aka_budget_reason(snapshot), style);
    }
    put_paragraph(out, aka_describe_last_shortage(snapshot).text, style);
}

static void put_overview(const struct aka_output *out,
                         const struct aka_snapshot *snapshot,
                         const struct aka_text_style *style)
{
    struct aka_advice advice = aka_advice_of(snapshot);

    if (aka_vhost_is_active(snapshot, snapshot->vhosts)) {
        put_wrapped(out, aka_sharing_reason(snapshot), 0, style->columns);
        put_wrapped(out, aka_budget_reason(snapshot), 0, style->columns);
    }
    if (advice.verdict >= AKA_VERDICT_COPING) {
        put_paragraph(
            out,
            aka_sentence("%s See akactl advise.", advice.finding.text).text,
            style);
    }
}

void aka_text_hidden(const struct aka_output *out,
                     const struct aka_snapshot *snapshot)
{
    if (snapshot->vhosts_hidden > 0) {
        aka_putf(out,
                 "\n%s more not shown: --vhost NAME shows one, and --json "
                 "has all.\n",
                 aka_grouped(snapshot->vhosts_hidden).text);
    }
}

void aka_text_report(const struct aka_output *out,
                     const struct aka_snapshot *snapshot,
                     const struct aka_text_style *style)
{
    aka_text_title(out, snapshot);
    put_overview(out, snapshot, style);
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        if (!vhost->is_shown) {
            continue;
        }
        aka_put(out, "\n");
        aka_text_summary(out, snapshot, vhost, style);
        if (aka_vhost_is_active(snapshot, vhost)) {
            aka_text_gaps(out, vhost, style);
        }
    }
    aka_text_hidden(out, snapshot);
}

void aka_render_text(const struct aka_output *out,
                     const struct aka_snapshot *snapshot)
{
    aka_text_report(out, snapshot,
                    &(struct aka_text_style){.columns = 80, .bar_rows = 6});
}
