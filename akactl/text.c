/* SPDX-License-Identifier: Apache-2.0 */
#include "text.h"

#include <string.h>

#include "aka/report/activity.h"
#include "aka/report/highlights.h"

#define LABEL_COLUMNS 17
#define VALUE_COLUMNS 10

void aka_text_title(const struct aka_output *out,
                    const struct aka_snapshot *snapshot)
{
    aka_put(out, "Adaptive keep-alive: ");
    aka_put_variant(out, snapshot);
    aka_put(out, "\n");
}

static void put_wrapped(const struct aka_output *out, const char *text,
                        unsigned columns)
{
    size_t used = 0;

    while (*text) {
        size_t length = strcspn(text, " ");

        if (used > 0) {
            bool fits = used + 1 + length <= columns;

            aka_put(out, fits ? " " : "\n");
            used = fits ? used + 1 : 0;
        }
        out->write(out->context, text, length);
        used += length;
        text += length + strspn(text + length, " ");
    }
    aka_put(out, "\n");
}

static void put_workers(const struct aka_output *out,
                        const struct aka_workers *workers, bool unicode)
{
    static const char *const cells[2][3] = {{"#", "=", "."},
                                            {"\u2588", "\u2592", "\u00b7"}};
    int64_t whole = aka_max(aka_max(workers->capacity, workers->occupied), 1);

    aka_putf(out, "%-*s ", LABEL_COLUMNS, "Workers");
    for (int64_t cell = 0; cell < VALUE_COLUMNS; cell++) {
        int64_t worker = (2 * cell + 1) * whole / VALUE_COLUMNS / 2;
        int kind =
            (worker >= workers->occupied - workers->in_state[AKA_WORKER_IDLE])
            + (worker >= workers->occupied);

        aka_put(out, cells[unicode][kind]);
    }
    aka_put(out, "  ");
    aka_put_workers(out, workers);
    aka_put(out, "\n");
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

    if (aka_activity_of(snapshot, vhost) != AKA_ACTIVITY_INACTIVE) {
        aka_putf(out, "%s %s%smode %s, policy %s\n",
                 vhost == snapshot->vhosts ? "Server" : "Virtual host",
                 vhost->name, *vhost->name ? ": " : "",
                 aka_mode_name(vhost->mode), aka_policy_name(vhost->policy));
    }
    put_wrapped(out, aka_explain(snapshot, vhost).text, style->columns);
    if (aka_vhost_is_active(snapshot, vhost)) {
        aka_put(out, "\n");
        put_workers(out, &snapshot->workers, style->unicode);
        put_highlights(out, &list);
    }
}

void aka_text_report(const struct aka_output *out,
                     const struct aka_snapshot *snapshot,
                     const struct aka_text_style *style)
{
    aka_text_title(out, snapshot);
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        aka_put(out, "\n");
        aka_text_summary(out, snapshot, vhost, style);
        if (aka_vhost_is_active(snapshot, vhost)) {
            aka_text_gaps(out, vhost, style);
        }
    }
}

void aka_render_text(const struct aka_output *out,
                     const struct aka_snapshot *snapshot)
{
    aka_text_report(out, snapshot,
                    &(struct aka_text_style){.columns = 80, .bar_rows = 6});
}
