/* SPDX-License-Identifier: Apache-2.0 */
#include "watch.h"

#include <stdlib.h>

#include "aka/os/clock.h"
#include "server.h"
#include "terminal.h"

#define BAR_ROWS_MIN 1
#define BAR_ROWS_MAX 16

struct view {
    pid_t pid;
    const struct options *options;
    uint32_t vhost; /* the one on the screen */
    struct aka_snapshot *now;
    struct aka_snapshot *before; /* NULL at first */
};

/* The state is opened anew each time, since a restart may replace it. */
static bool refresh(struct view *view, struct problem *problem)
{
    free(view->before);
    view->before = view->now;
    view->now = server_snapshot(view->pid, view->options, problem);
    if (view->now && view->vhost >= view->now->vhost_count) {
        view->vhost = 0;
    }
    return view->now != NULL;
}

static struct aka_figure rate(const struct aka_vhost_report *before,
                              const struct aka_vhost_report *now,
                              enum aka_counter counter, aka_us elapsed_us)
{
    uint64_t from = before->counters[counter];
    uint64_t to = now->counters[counter];
    uint64_t count = to > from && to - from < UINT32_MAX ? to - from : 0;

    return aka_grouped((count * AKA_SECOND + (uint64_t)elapsed_us / 2)
                       / (uint64_t)elapsed_us);
}

static void put_rates(const struct aka_output *out, const struct view *view,
                      uint32_t vhost)
{
    const struct aka_vhost_report *now = &view->now->vhosts[vhost];
    const struct aka_vhost_report *before;
    aka_us elapsed_us;

    aka_put(out, "Per second:");
    if (!view->before || view->before->vhost_count != view->now->vhost_count
        || view->before->age_us >= view->now->age_us) {
        aka_put(out, " measuring\n");
        return;
    }
    before = &view->before->vhosts[vhost];
    elapsed_us = view->now->age_us - view->before->age_us;
    aka_putf(out, " %s requests, %s connections, %s reclaimed, %s announced\n",
             rate(before, now, AKA_COUNT_REQUESTS, elapsed_us).text,
             rate(before, now, AKA_COUNT_CONNECTIONS, elapsed_us).text,
             rate(before, now, AKA_COUNT_CLOSED_EARLY, elapsed_us).text,
             rate(before, now, AKA_COUNT_CLOSED_ANNOUNCED, elapsed_us).text);
}

static void put_vhost(const struct aka_output *out, const struct view *view,
                      uint32_t index, const struct aka_text_style *style)
{
    const struct aka_vhost_report *vhost = &view->now->vhosts[index];

    aka_text_summary(out, view->now, vhost, style);
    if (aka_vhost_is_active(view->now, vhost)) {
        put_rates(out, view, index);
        aka_text_gaps(out, view->now, vhost, style);
    }
}

static void count_lines(void *count, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        *(unsigned *)count += text[i] == '\n';
    }
}

static void put_screen(const struct aka_output *out, const struct view *view,
                       const struct aka_text_style *style)
{
    if (view->options->command == COMMAND_TOP) {
        aka_text_top(out, view->now, style);
        return;
    }
    aka_text_verdict(out, view->now, style);
    if (!aka_is_inactive(view->now)) {
        aka_put(out, "\n");
        put_vhost(out, view, view->vhost, style);
    }
}

/* The bars or the lists get the rows that the footer and the rest leave. */
static struct aka_text_style fitted_style(const struct view *view)
{
    struct aka_text_style style = terminal_style();
    unsigned lines = 1;
    int64_t left;

    style.bar_rows = style.top_rows = 0;
    put_screen(&(struct aka_output){count_lines, &lines}, view, &style);
    left = (int64_t)terminal_rows() - lines;
    style.bar_rows = (unsigned)aka_clamp(left, BAR_ROWS_MIN, BAR_ROWS_MAX);
    style.top_rows = (unsigned)aka_max(left / AKA_TOP_KINDS, 1);
    return style;
}

static void draw(const struct view *view)
{
    struct aka_text_style style = fitted_style(view);
    char footer[96];
    char *lines = NULL;
    size_t length;
    FILE *frame = open_memstream(&lines, &length);
    struct aka_output out = output_to(frame);

    if (!frame) {
        return;
    }
    put_screen(&out, view, &style);
    snprintf(footer, sizeof footer, "pid %d   q: quit%s", (int)view->pid,
             view->now->vhost_count > 1
                     && view->options->command == COMMAND_WATCH
                 ? "   n, p: other virtual hosts"
                 : "");
    if (fclose(frame) == 0) {
        terminal_show(lines, footer);
    }
    free(lines);
}

/* False if the user has had enough. */
static bool show_until(struct view *view, aka_us due_us)
{
    uint32_t vhosts = view->now->vhost_count;
    enum key key = KEY_NONE;

    while (key != KEY_QUIT && aka_now_us() < due_us) {
        draw(view);
        key = terminal_wait(aka_max(due_us - aka_now_us(), 0));
        if (key == KEY_NEXT || key == KEY_PREVIOUS) {
            view->vhost =
                (view->vhost + (key == KEY_NEXT ? 1 : vhosts - 1)) % vhosts;
        }
    }
    return key != KEY_QUIT;
}

static bool watch_on_screen(struct view *view, aka_us interval_us,
                            struct problem *problem)
{
    bool alive = true;

    while (!view->now->vhosts[view->vhost].is_shown) {
        view->vhost++;
    }
    terminal_enter();
    while (alive && show_until(view, aka_now_us() + interval_us)) {
        alive = refresh(view, problem);
    }
    terminal_leave();
    return alive;
}

/* For a pipe or a file: one report after another. */
static bool watch_as_log(struct view *view, aka_us interval_us,
                         struct problem *problem)
{
    struct aka_output out = output_to(stdout);
    struct aka_text_style style = terminal_style();
    struct timespec interval = aka_timespec(interval_us);

    do {
        aka_text_verdict(&out, view->now, &style);
        aka_put(&out, "\n");
        for (uint32_t vhost = 0; vhost < view->now->vhost_count; vhost++) {
            if (view->now->vhosts[vhost].is_shown) {
                put_vhost(&out, view, vhost, &style);
                aka_put(&out, "\n");
            }
        }
        aka_text_hidden(&out, view->now);
        if (fflush(stdout) != 0) {
            return true; /* main() reports errors in the output */
        }
        nanosleep(&interval, NULL);
    } while (refresh(view, problem));
    return false;
}

bool watch(const struct options *options, struct problem *problem)
{
    struct view view = {.pid = server_find(options->target, problem),
                        .options = options};
    bool ok = view.pid > 0 && refresh(&view, problem)
              && (terminal_is_screen() ? watch_on_screen : watch_as_log)(
                  &view, options->interval_us, problem);

    free(view.before);
    free(view.now);
    return ok;
}
