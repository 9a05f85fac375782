/* SPDX-License-Identifier: Apache-2.0 */
/* The status page, and the plainer section that goes into mod_status's. */
#include "aka/report/formats.h"

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "aka/report/highlights.h"
#include "charts.h"

static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2330;"
    "--soft:#586374;--rule:#e1e5ea;--blue:#2b6cb8;--pale:#9fb0c4;"
    "--mark:#b4341f;--amber:#e0a02e;--green:#27804f}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;"
    "--ink:#e5e9ef;--soft:#9ba7b7;--rule:#2e3745;--blue:#62a0e8;"
    "--pale:#5b6a7e;--mark:#ff8d78;--green:#56bd85}}\n"
    "*{box-sizing:border-box;margin:0;min-width:0}\n"
    "body{max-width:68rem;margin:auto;padding:1.25rem;background:var(--page);"
    "color:var(--ink);font:15px/1.45 system-ui,sans-serif;"
    "overflow-wrap:anywhere}\n"
    "header{display:flex;flex-wrap:wrap;gap:.1rem .9rem;align-items:baseline}\n"
    "h1{font-size:1.4rem}h2{font-size:1.1rem}h3{font-size:1em}\n"
    "nav{margin-left:auto;display:flex;gap:1rem}a{color:var(--blue)}\n"
    ".note,thead,h3 small{font-size:.87em;font-weight:400}\n"
    "header p,dt,.note,thead,h3 small{color:var(--soft)}\n"
    "section{margin-top:1rem;padding:1.25rem;background:var(--card);"
    "border:1px solid var(--rule);border-radius:8px}\n"
    ".now{margin-top:.8rem;padding:.1rem .8rem;font-size:1.13em;"
    "border-left:4px solid var(--green)}\n"
    ".rule{margin:.5rem "
    "1rem;font-family:ui-monospace,monospace;user-select:all}\n"
    ".act{border-color:var(--mark)}\n"
    "dl,.charts{display:grid;gap:1.1rem 2rem;margin:1.25rem 0;"
    "grid-template-columns:repeat(auto-fit,minmax(12rem,1fr))}\n"
    ".value{font-size:1.6em;font-weight:600;line-height:1.2}\n"
    ".flow{grid-template-columns:none;grid-auto-flow:column;"
    "grid-auto-columns:1fr}\n"
    ".flow div{position:relative;padding:.6rem .8rem;border-radius:6px;"
    "background:var(--page)}\n"
    ".flow div+div::before{content:'\\2192';position:absolute;left:-2rem;"
    "top:40%;width:2rem;text-align:center;color:var(--soft)}\n"
    "progress{width:100%;accent-color:var(--blue)}\n"
    ".chart{display:block;overflow:visible}\n"
    "text{font-size:12px;fill:var(--soft);paint-order:stroke;"
    "stroke:var(--card);stroke-width:3px}\n"
    ".middle{text-anchor:middle}.end{text-anchor:end}.empty{font-size:14px}\n"
    ".grid{stroke:var(--rule)}.axis{stroke:var(--soft)}\n"
    "line,path{shape-rendering:crispEdges}\n"
    "line.timeout{stroke:var(--mark);stroke-width:2}\n"
    "text.timeout{fill:var(--mark);font-weight:600;font-size:13px}\n"
    ".serving{fill:var(--blue);background:var(--blue)}\n"
    ".saved{fill:var(--green);background:var(--green)}\n"
    ".idle{fill:var(--amber);background:var(--amber)}\n"
    "i{display:inline-block;width:.7em;height:.7em;margin:0 .3em}\n"
    ".remark{margin-top:.6rem}footer{margin-top:1rem}\n"
    "table{border-collapse:collapse;margin-top:.5rem}\n"
    "th,td{padding:.25rem 1rem .25rem 0;border-top:1px solid var(--rule);"
    "text-align:left;vertical-align:baseline}\n"
    "tbody th{font:.87em/1.6 ui-monospace,monospace}\n"
    "th+td,.top td{text-align:right;white-space:nowrap}\n"
    ".list td:first-child{width:6.5rem}.list,.top{width:100%}.top "
    "td{width:5.6rem}.top thead *{border:0}\n"
    ".top td[colspan]{text-align:center;border-bottom:1px solid var(--pale)}\n"
    ".top td[colspan],.top td:nth-of-type(5){border-left:1rem solid "
    "var(--card)}\n"
    "@media(max-width:52rem){body{padding:.6rem}section{padding:.9rem}"
    "nav{margin-left:0;width:100%}"
    ".flow{grid-auto-flow:row;gap:1.4rem}"
    ".flow div+div::before{content:'\\2193';left:0;top:-1.4rem;width:100%}"
    ".top tr{display:grid;grid-template-columns:repeat(4,1fr)}"
    ".top th{grid-column:1/-1;padding-bottom:0}.top tr "
    "td[colspan]{display:none}"
    ".top tr td:nth-of-type(n){width:auto;padding:0;border:0}}\n";

static const char hidden_clients[] =
    "Visitors' paths and addresses are hidden, because a proxy on this host "
    "would make anyone a local client. Run akactl top to see them. To show "
    "them "
    "here, require a login, or if there is no such proxy, add \"SetEnv "
    "adaptive-keepalive-show-clients\" to this location.";

static void put_highlights(const struct aka_writer *out, const char *kind,
                           struct aka_highlights list)
{
    aka_putf(out, "<dl class=\"%s\">\n", kind);
    for (const struct aka_highlight *item = list.items;
         item < list.items + list.count; item++) {
        aka_putf(
            out,
            "<div><dt>%s</dt><dd class=\"value\">%s</dd><dd class=\"note\">",
            item->label, item->value.text);
        if (item->whole > 0) {
            aka_putf(out, "<progress value=\"%s\" max=\"%s\"></progress>",
                     aka_decimal(item->part, 1).text,
                     aka_decimal(item->whole, 1).text);
        }
        aka_putf(out, "%s</dd></div>\n", item->note);
    }
    aka_put(out, "</dl>\n");
}

static void put_paragraph(const struct aka_writer *out, const char *kind,
                          const char *text)
{
    if (*text) {
        aka_putf(out, "<p class=\"%s\">", kind);
        aka_put_html(out, text);
        aka_put(out, "</p>\n");
    }
}

static void put_vhost(const struct aka_writer *out,
                      const struct aka_snapshot *snapshot,
                      const struct aka_vhost_report *vhost)
{
    bool is_main = vhost == snapshot->vhosts;

    aka_putf(out, "<section class=\"%s\">\n<header><h2>",
             is_main ? "main" : "vhost");
    aka_put_html(out, vhost->name);
    aka_putf(out, "</h2><p>%s", is_main ? "main server" : "virtual host");
    if (vhost->learns_apart) {
        aka_putf(out, ", mode %s, policy %s", aka_mode_name(vhost->mode),
                 aka_policy_name(vhost->policy));
    }
    aka_put(out, "</p></header>\n");
    if (snapshot->variant == AKA_VARIANT_MODULE) {
        put_highlights(out, "figures", aka_usage_of(vhost));
    }
    if (vhost->learns_apart) {
        put_paragraph(out, "remark", aka_explain(snapshot, vhost).text);
    }
    if (aka_vhost_is_active(snapshot, vhost)) {
        put_highlights(out, "figures", aka_highlights_of(snapshot, vhost));
        aka_putf(
            out, "<figure><h3>Gaps between requests%s</h3>\n",
            vhost->gateway_timeout_us > 0
                ? " <small><i class=\"saved\"></i>saved a handshake</small>"
                : "");
        aka_chart_gaps(out, vhost);
        aka_put(out, "</figure>\n");
    }
    aka_put(out, "</section>\n");
}

static void put_top_row(const struct aka_writer *out, const char *name,
                        struct aka_top_cells cells)
{
    aka_put(out, "<tr><th>");
    aka_put_html(out, name);
    aka_put(out, "</th>");
    for (unsigned i = 0; i < AKA_TOP_COLUMNS; i++) {
        aka_putf(out, "<td>%s</td>", cells.of[i].text);
    }
    aka_put(out, "</tr>\n");
}

static void put_top(const struct aka_writer *out, const struct aka_top *top,
                    enum aka_top_kind kind)
{
    const struct aka_top_list *list = &top->lists[kind];

    aka_putf(
        out,
        "<table class=\"top\"><thead><tr><th></th><td colspan=\"%u\">now</td>"
        "<td colspan=\"%u\">in the last %s</td></tr>\n",
        AKA_TOP_COLUMNS_NOW, AKA_TOP_COLUMNS - AKA_TOP_COLUMNS_NOW,
        aka_duration((uint64_t)top->window_us).text);
    put_top_row(out, aka_top_titles[kind], aka_top_headings);
    aka_put(out, "</thead><tbody>\n");
    for (uint32_t i = 0; i < list->count; i++) {
        put_top_row(out, list->rows[i].name, aka_top_cells_of(&list->rows[i]));
    }
    aka_put(out, "</tbody></table>\n");
}

static void put_charts(const struct aka_writer *out,
                       const struct aka_snapshot *snapshot,
                       enum aka_scale scale)
{
    bool has_gateway = snapshot->history.gateway.status == AKA_GATEWAY_ON;
    const struct {
        enum aka_peak peak;
        bool is_shown;
        const char *title;
    } charts[] = {
        {AKA_PEAK_HELD, has_gateway, "Held connections"},
        {AKA_PEAK_DELAY_MS, true, "Longest wait"},
        {AKA_PEAK_OCCUPIED, true,
         "Workers <small><i class=\"serving\"></i>serving <i "
         "class=\"idle\"></i>other</small>"},
        {AKA_PEAK_MEMORY_MB, snapshot->history.memory.budget_bytes > 0,
         "Memory"},
        {AKA_PEAK_TIMEOUT_MS, !has_gateway, "Timeout"},
    };

    aka_put(out, "<div class=\"charts\">\n");
    for (size_t i = 0; i < AKA_COUNT_OF(charts); i++) {
        if (charts[i].is_shown) {
            aka_putf(out, "<figure><h3>%s</h3>\n", charts[i].title);
            aka_chart_peaks(out, snapshot, scale, charts[i].peak);
            aka_put(out, "</figure>\n");
        }
    }
    aka_put(out, "</div>\n");
}

static bool has_outgrown(const struct aka_snapshot *snapshot,
                         enum aka_scale scale)
{
    return snapshot->age_us > AKA_SCALE_STEPS * aka_scale_step_us(scale);
}

static void put_verdict(const struct aka_writer *out,
                        const struct aka_snapshot *snapshot)
{
    struct aka_advice advice = aka_advice_of(snapshot);

    aka_putf(out, "<p class=\"now verdict %s\">",
             advice.verdict > AKA_VERDICT_COPING ? "act" : "fine");
    aka_put_html(out, advice.finding.text);
    aka_put(out, " <b>");
    aka_put_html(out, advice.remedy.text);
    aka_put(out, "</b></p>\n");
    put_paragraph(out, "rule", advice.rule.text);
}

/* A row of a table, which the first row opens and the last closes. */
static void put_entry(const struct aka_writer *out, const char *title,
                      uint32_t index, uint32_t count, const char *label,
                      const char *text)
{
    if (index == 0) {
        aka_putf(out, "<h3 class=\"remark\">%s</h3><table class=\"list\">\n",
                 title);
    }
    aka_putf(out, "<tr><td>%s</td><td>", label);
    aka_put_html(out, text);
    aka_putf(out, "</td></tr>\n%s", index + 1 == count ? "</table>\n" : "");
}

static void put_lists(const struct aka_writer *out,
                      const struct aka_snapshot *snapshot)
{
    const struct aka_history_report *history = &snapshot->history;
    const struct aka_top *top = &snapshot->top;

    for (unsigned kind = 0; !snapshot->hides_clients && kind < AKA_TOP_KINDS;
         kind++) {
        put_top(out, top, kind);
    }
    for (uint32_t i = 0; i < top->long_count; i++) {
        const struct aka_note *note = &top->long_running[i];

        put_entry(out, "Long-running requests", i, top->long_count,
                  aka_duration(
                      (uint64_t)aka_since(note->stamp_us, snapshot->taken_us))
                      .text,
                  aka_sentence("pid %d, %s", (int)note->pid, note->text).text);
    }
    for (uint32_t i = 0; i < history->incident_count; i++) {
        put_entry(out, "The last incidents", i, history->incident_count,
                  aka_shortage_date(snapshot, &history->incidents[i]).text,
                  aka_describe_shortage(&history->incidents[i]).text);
    }
}

static void put_overview(const struct aka_writer *out,
                         const struct aka_snapshot *snapshot)
{
    aka_put(out, "<section class=\"advice\">\n<h2>The workers, and who holds "
                 "them</h2>\n");
    put_verdict(out, snapshot);
    put_highlights(out, "flow", aka_flow_of(snapshot));
    put_paragraph(out, "remark", snapshot->hides_clients ? hidden_clients : "");
    put_lists(out, snapshot);
    for (uint32_t i = 0; *aka_describe_setup(snapshot, i).text; i++) {
        put_paragraph(out, "remark note", aka_describe_setup(snapshot, i).text);
    }
    aka_put(out, "</section>\n<section>\n<h2>Peaks</h2>\n");
    put_highlights(out, "figures", aka_peaks_of(snapshot));
    put_charts(out, snapshot, AKA_SCALE_MINUTES);
    if (has_outgrown(snapshot, AKA_SCALE_MINUTES)) {
        put_charts(out, snapshot,
                   has_outgrown(snapshot, AKA_SCALE_HOUR) ? AKA_SCALE_DAY
                                                          : AKA_SCALE_HOUR);
    }
    aka_put(out, "</section>\n");
}

static void open_page(const struct aka_writer *out,
                      const struct aka_snapshot *snapshot)
{
    /* The empty icon spares the server a request for /favicon.ico. */
    aka_put(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n"
                 "<meta charset=\"utf-8\">\n"
                 "<meta name=\"viewport\" content=\"width=device-width\">\n"
                 "<link rel=\"icon\" href=\"data:,\">\n"
                 "<title>Adaptive keep-alive: ");
    aka_put_html(out, snapshot->vhosts[0].name);
    aka_put(out, "</title>\n<style>\n");
    aka_put(out, style);
    aka_put(out, "</style>\n</head>\n<body>\n"
                 "<header><h1>Adaptive keep-alive</h1><p>");
    aka_put(out, aka_describe_host(snapshot).text);
    aka_put(out, "</p>\n<nav><a href=\"?refresh=2\">Live</a>"
                 "<a href=\"?json\">JSON</a>"
                 "<a href=\"?prometheus\">Prometheus</a></nav></header>\n");
}

void aka_render_html(const struct aka_writer *out,
                     const struct aka_snapshot *snapshot)
{
    open_page(out, snapshot);
    if (snapshot->vhosts[0].is_shown) {
        put_overview(out, snapshot);
    }
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        if (snapshot->vhosts[i].is_shown) {
            put_vhost(out, snapshot, &snapshot->vhosts[i]);
        }
    }
    if (snapshot->vhosts_hidden > 0) {
        aka_putf(out,
                 "<footer>%s more not shown. <a href=\"?vhosts\">List all "
                 "virtual hosts</a></footer>\n",
                 aka_grouped(snapshot->vhosts_hidden).text);
    }
    aka_put(out, "</body>\n</html>\n");
}

void aka_render_index(const struct aka_writer *out,
                      const struct aka_snapshot *snapshot)
{
    open_page(out, snapshot);
    aka_put(out, "<section>\n<h2>Virtual hosts</h2>\n<table "
                 "class=\"top\"><thead><tr><th></th>"
                 "<td>requests</td><td>worker time</td><td>time queued</td>"
                 "<td>refused</td></tr></thead><tbody>\n");
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        aka_put(out, "<tr><th><a href=\"?vhost=");
        aka_put_query(out, vhost->name);
        aka_put(out, "\">");
        aka_put_html(out, vhost->name);
        aka_putf(out,
                 "</a></th><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
                 aka_grouped(vhost->usage[AKA_USAGE_REQUESTS]).text,
                 aka_duration(vhost->usage[AKA_USAGE_WORKER_US]).text,
                 aka_duration(vhost->usage[AKA_USAGE_WAITED_US]).text,
                 aka_grouped(vhost->usage[AKA_USAGE_REFUSED]).text);
    }
    aka_put(out, "</tbody></table>\n</section>\n</body>\n</html>\n");
}

/* "apachectl status" stops reading at the scoreboard, and reports a failure if
 * the whole page took its browser more than one write. So this stays short. */
void aka_render_section(const struct aka_writer *out,
                        const struct aka_snapshot *snapshot)
{
    aka_putf(out, "<p>Adaptive keep-alive's verdict: %s</p>\n",
             aka_verdict_name(aka_advice_of(snapshot).verdict));
}
