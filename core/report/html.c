/* SPDX-License-Identifier: Apache-2.0 */
/* The status page, and the plainer section that goes into mod_status's. */
#include "aka/report/formats.h"

#include "aka/report/activity.h"
#include "aka/report/advice.h"
#include "aka/report/gaps.h"
#include "aka/report/highlights.h"
#include "aka/report/metrics.h"
#include "charts.h"

static const char style[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2330;"
    "--soft:#586374;--rule:#e1e5ea;--blue:#2b6cb8;--pale:#9fb0c4;"
    "--mark:#b4341f;--amber:#e0a02e;--green:#27804f;--violet:#9a5fc0}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#12161c;--card:#1b212a;"
    "--ink:#e5e9ef;--soft:#9ba7b7;--rule:#2e3745;--blue:#62a0e8;"
    "--pale:#5b6a7e;--mark:#ff8d78;--green:#56bd85}}\n"
    "*{box-sizing:border-box;margin:0;min-width:0}\n"
    "body{max-width:68rem;margin:auto;padding:1.25rem;background:var(--page);"
    "color:var(--ink);font:15px/1.45 system-ui,sans-serif;"
    "overflow-wrap:anywhere}\n"
    "header{display:flex;flex-wrap:wrap;gap:.1rem .9rem;align-items:baseline}\n"
    "h1{font-size:1.4rem}h2{font-size:1.1rem}h3{font-size:1em}\n"
    "nav{margin-left:auto;display:flex;gap:1rem}a,summary{color:var(--blue)}\n"
    "header p,dt,.note,td:last-child{color:var(--soft)}\n"
    ".note,td:last-child{font-size:.87em}\n"
    "section{margin-top:1rem;padding:1.25rem;background:var(--card);"
    "border:1px solid var(--rule);border-radius:8px}\n"
    ".now{margin-top:.8rem;padding:.1rem .8rem;font-size:1.13em;"
    "border-left:4px solid var(--pale)}\n"
    ".resting,.sharing,.expiring,.observing,.fine{border-color:var(--green)}\n"
    ".reclaiming,.announcing{border-color:var(--amber)}\n"
    ".saturated,.inactive,.act{border-color:var(--mark)}\n"
    "dl,.charts{display:grid;gap:1.1rem 2rem;margin:1.25rem 0}\n"
    "dl{grid-template-columns:repeat(3,1fr)}\n"
    ".value{font-size:1.6em;font-weight:600;line-height:1.2}\n"
    ".charts{grid-template-columns:1fr 1fr}\n"
    "figure:first-child{grid-column:1/-1}\n"
    ".day-charts{grid-template-columns:repeat(auto-fit,minmax(15rem,1fr));"
    "margin-bottom:0}\n"
    ".day-charts figure:first-child,"
    ".vhost figure:first-child{grid-column:auto}\n"
    ".chart{display:block;overflow:visible}\n"
    "text{font-size:12px;fill:var(--soft);paint-order:stroke;"
    "stroke:var(--card);stroke-width:3px}\n"
    ".middle{text-anchor:middle}.end{text-anchor:end}.empty{font-size:14px}\n"
    ".grid{stroke:var(--rule)}.axis{stroke:var(--soft)}\n"
    ".ceiling{stroke:var(--soft);stroke-dasharray:4 4}\n"
    "line,rect,path:not(.timeout){shape-rendering:crispEdges}\n"
    "line.timeout,path.timeout{fill:none;stroke:var(--mark);stroke-width:2;"
    "vector-effect:non-scaling-stroke}\n"
    "text.timeout{fill:var(--mark);font-weight:600;font-size:13px}\n"
    ".within,.serving,.peak{fill:var(--blue);background:var(--blue)}\n"
    ".beyond{fill:var(--pale)}rect:hover{fill:var(--ink)}\n"
    ".idle{fill:var(--amber);background:var(--amber)}\n"
    ".silent{fill:var(--violet);background:var(--violet)}\n"
    ".other{fill:var(--pale);background:var(--pale)}\n"
    ".remark{margin-top:.6rem}footer{margin-top:1rem}\n"
    "i{display:inline-block;width:.7em;height:.7em;margin:0 .3em 0 .7em}\n"
    "h3 "
    "span{display:inline-block;font-weight:400;font-size:.87em;color:var(--"
    "soft)}\n"
    "summary{cursor:pointer}table{border-collapse:collapse;margin-top:.5rem}\n"
    "th,td{padding:.25rem 1rem .25rem 0;border-top:1px solid var(--rule);"
    "text-align:left;vertical-align:baseline}\n"
    "th{font:.87em ui-monospace,monospace}\n"
    "th+td{text-align:right;white-space:nowrap}\n"
    "@media(max-width:44rem){body{padding:.6rem}section{padding:.9rem}"
    "dl{grid-template-columns:1fr 1fr;gap:1rem}.minor{display:none}"
    ".charts{grid-template-columns:1fr}nav{margin-left:0;width:100%}}\n";

static void put_table(const struct aka_output *out,
                      const struct aka_snapshot *snapshot,
                      const struct aka_vhost_report *vhost)
{
    /* The attributes are for mod_status, whose page has no style sheet. */
    aka_put(out, "<table cellpadding=\"3\">\n");
    for (size_t i = 0; i < aka_metric_count; i++) {
        const struct aka_metric *metric = &aka_metrics[i];
        uint64_t value = aka_metric_value(snapshot, vhost, i);

        if (vhost == snapshot->vhosts || metric->scope == AKA_SCOPE_VHOST) {
            aka_putf(out,
                     "<tr><th align=\"left\">%s</th>"
                     "<td align=\"right\" nowrap>%s</td>"
                     "<td>%s</td></tr>\n",
                     metric->key, aka_metric_readable(metric, value).text,
                     metric->help);
        }
    }
    aka_put(out, "</table>\n");
}

static void put_highlights(const struct aka_output *out,
                           struct aka_highlights list)
{
    aka_put(out, "<dl>\n");
    for (unsigned i = 0; i < list.count; i++) {
        aka_putf(out,
                 "<div><dt>%s</dt><dd class=\"value\">%s</dd>"
                 "<dd class=\"note\">%s</dd></div>\n",
                 list.items[i].label, list.items[i].value.text,
                 list.items[i].note);
    }
    aka_put(out, "</dl>\n");
}

static void put_gap_figure(const struct aka_output *out,
                           const struct aka_vhost_report *vhost)
{
    uint64_t total = aka_gaps_total(vhost);

    aka_put(out, "<figure><h3>Gaps between requests</h3>\n");
    aka_chart_gaps(out, vhost);
    aka_put(out, "<figcaption class=\"note\">");
    if (total > 0) {
        aka_putf(out, "%s of %s gaps were shorter than the timeout. ",
                 aka_percent(aka_gaps_within(vhost), total).text,
                 aka_grouped(total).text);
    }
    aka_put(out, "The dashed line is the server's own timeout."
                 "</figcaption></figure>\n");
}

static void put_worker_figure(const struct aka_output *out,
                              const struct aka_snapshot *snapshot)
{
    aka_put(out, "<figure><h3>Workers <span><i class=\"serving\"></i>serving"
                 "<i class=\"idle\"></i>idle<i class=\"silent\"></i>silent"
                 "<i class=\"other\"></i>handshake, closing</span>"
                 "</h3>\n");
    aka_chart_workers(out, snapshot);
    aka_put(out, "<figcaption class=\"note\">Now ");
    aka_put(out, aka_describe_workers(&snapshot->workers).text);
    aka_put(out, ".</figcaption></figure>\n");
}

static void put_details(const struct aka_output *out,
                        const struct aka_snapshot *snapshot,
                        const struct aka_vhost_report *vhost)
{
    put_highlights(out, aka_highlights_of(snapshot, vhost));
    aka_put(out, "<div class=\"charts\">\n");
    put_gap_figure(out, vhost);
    aka_put(out, "<figure><h3>Timeout</h3>\n");
    aka_chart_timeout(out, vhost);
    aka_put(out, "</figure>\n");
    if (vhost == snapshot->vhosts) {
        put_worker_figure(out, snapshot);
    }
    aka_put(out, "</div>\n<details><summary>All figures</summary>\n");
    put_table(out, snapshot, vhost);
    aka_put(out, "</details>\n");
}

static void put_remark(const struct aka_output *out, const char *text)
{
    if (*text) {
        aka_put(out, "<p class=\"remark note\">");
        aka_put_html(out, text);
        aka_put(out, "</p>\n");
    }
}

static void put_vhost(const struct aka_output *out,
                      const struct aka_snapshot *snapshot,
                      const struct aka_vhost_report *vhost)
{
    bool is_main = vhost == snapshot->vhosts;

    aka_putf(out, "<section class=\"%s\">\n<header><h2>",
             is_main ? "main" : "vhost");
    aka_put_html(out, vhost->name);
    aka_putf(out, "</h2><p>%s, mode %s, policy %s</p></header>\n",
             is_main ? "main server" : "virtual host",
             aka_mode_name(vhost->mode), aka_policy_name(vhost->policy));
    aka_putf(out, "<p class=\"now %s\">",
             aka_activity_name(aka_activity_of(snapshot, vhost)));
    aka_put_html(out, aka_explain(snapshot, vhost).text);
    aka_put(out, "</p>\n");
    if (aka_vhost_is_active(snapshot, vhost)) {
        put_remark(out, is_main ? aka_sharing_reason(snapshot) : "");
        put_details(out, snapshot, vhost);
    }
    aka_put(out, "</section>\n");
}

static void put_day_figure(const struct aka_output *out,
                           const struct aka_snapshot *snapshot,
                           enum aka_peak peak, const char *title)
{
    aka_putf(out, "<figure><h3>%s</h3>\n", title);
    aka_chart_day(out, snapshot, peak);
    aka_put(out, "</figure>\n");
}

static void put_day(const struct aka_output *out,
                    const struct aka_snapshot *snapshot)
{
    aka_put(out, "<div class=\"charts day-charts\">\n");
    put_day_figure(out, snapshot, AKA_PEAK_OCCUPIED,
                   "Workers <span><i class=\"serving\"></i>serving<i "
                   "class=\"idle\"></i>with a connection</span>");
    put_day_figure(out, snapshot, AKA_PEAK_DELAY_MS,
                   "Longest wait in the queue");
    if (snapshot->memory.status == AKA_MEMORY_ON) {
        put_day_figure(out, snapshot, AKA_PEAK_MEMORY_MB, "Memory");
    }
    aka_put(out, "</div>\n");
}

static void put_verdict(const struct aka_output *out,
                        const struct aka_advice *advice)
{
    aka_putf(out, "<p class=\"now verdict %s\">",
             advice->verdict > AKA_VERDICT_COPING ? "act" : "fine");
    aka_put(out, advice->finding.text);
    aka_putf(out, " %s</p>\n", advice->remedy.text);
}

static void put_advice(const struct aka_output *out,
                       const struct aka_snapshot *snapshot)
{
    struct aka_advice advice = aka_advice_of(snapshot);

    if (advice.verdict == AKA_VERDICT_UNKNOWN) {
        return;
    }
    aka_put(out, "<section class=\"advice\">\n<header><h2>Advice</h2><p>from "
                 "the last 24 hours</p></header>\n");
    put_verdict(out, &advice);
    put_remark(out, aka_describe_last_shortage(snapshot).text);
    put_remark(out, aka_budget_reason(snapshot));
    put_highlights(out, aka_advice_figures(snapshot));
    put_day(out, snapshot);
    aka_put(out, "</section>\n");
}

static void open_page(const struct aka_output *out,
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
    aka_put_variant(out, snapshot);
    aka_put(out, "</p>\n<nav><a href=\"?refresh=2\">Live</a>"
                 "<a href=\"?json\">JSON</a>"
                 "<a href=\"?prometheus\">Prometheus</a></nav></header>\n");
}

void aka_render_html(const struct aka_output *out,
                     const struct aka_snapshot *snapshot)
{
    open_page(out, snapshot);
    if (snapshot->vhosts[0].is_shown) {
        put_advice(out, snapshot);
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

void aka_render_index(const struct aka_output *out,
                      const struct aka_snapshot *snapshot)
{
    open_page(out, snapshot);
    aka_put(out,
            "<section>\n<h2>Virtual hosts and their requests</h2>\n<table>\n");
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        aka_put(out, "<tr><th><a href=\"?vhost=");
        aka_put_query(out, vhost->name);
        aka_put(out, "\">");
        aka_put_html(out, vhost->name);
        aka_putf(out, "</a></th><td>%s</td></tr>\n",
                 aka_grouped(vhost->counters[AKA_COUNT_REQUESTS]).text);
    }
    aka_put(out, "</table>\n</section>\n</body>\n</html>\n");
}

void aka_render_section(const struct aka_output *out,
                        const struct aka_snapshot *snapshot)
{
    struct aka_advice advice = aka_advice_of(snapshot);

    aka_put(out, "<hr />\n<h2>Adaptive keep-alive</h2>\n");
    put_verdict(out, &advice);
    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *vhost = &snapshot->vhosts[i];

        if (!vhost->is_shown) {
            continue;
        }
        aka_put(out, "<h3>");
        aka_put_html(out, vhost->name);
        aka_putf(out, ": mode %s, policy %s</h3>\n<p>",
                 aka_mode_name(vhost->mode), aka_policy_name(vhost->policy));
        aka_put_html(out, aka_explain(snapshot, vhost).text);
        aka_put(out, "</p>\n");
        put_table(out, snapshot, vhost);
    }
    if (snapshot->vhosts_hidden > 0) {
        aka_putf(out,
                 "<p>%s more not shown. The adaptive-keepalive-status "
                 "handler and akactl have all virtual hosts.</p>\n",
                 aka_grouped(snapshot->vhosts_hidden).text);
    }
}
