/* SPDX-License-Identifier: Apache-2.0 */
#include "watch.h"

#include <stdlib.h>

#include "aka/os/clock.h"
#include "server.h"
#include "terminal.h"

static void count_lines(void *count, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        *(unsigned *)count += text[i] == '\n';
    }
}

/* The lists get the rows that the footer and the rest leave. */
static void draw(aka_text_fn *text, const struct aka_snapshot *snapshot,
                 const char *footer)
{
    struct aka_text_style style = {terminal_style().columns, 0, true};
    bool has_long = snapshot->top.long_count > 0;
    unsigned used = has_long ? 3 : 1;
    char *lines = NULL;
    size_t length;
    FILE *frame = open_memstream(&lines, &length);
    struct aka_writer out = output_to(frame);

    if (!frame) {
        return;
    }
    text(&(struct aka_writer){count_lines, &used}, snapshot, &style);
    style.top_rows = (unsigned)aka_max(
        ((int64_t)terminal_rows() - used) / (AKA_TOP_KINDS + has_long), 1);
    text(&out, snapshot, &style);
    if (fclose(frame) == 0) {
        terminal_show(lines, footer);
    }
    free(lines);
}

/* These two return false when there has been enough. */
static bool show(const struct options *options,
                 const struct aka_snapshot *snapshot,
                 struct aka_sentence footer)
{
    aka_us due_us = aka_now_us() + options->interval_us;
    bool goes_on = true;

    aka_append(&footer, "   q: quit");
    while (goes_on && aka_now_us() < due_us) {
        draw(options->text, snapshot, footer.text);
        goes_on = terminal_wait(aka_max(due_us - aka_now_us(), 0));
    }
    return goes_on;
}

static bool print(const struct options *options,
                  const struct aka_snapshot *snapshot,
                  struct aka_sentence footer)
{
    struct aka_writer out = output_to(stdout);
    struct aka_text_style style = terminal_style();
    struct timespec interval = aka_timespec(options->interval_us);

    options->text(&out, snapshot, &style);
    printf("\n%s\n\n", footer.text);
    return fflush(stdout) == 0 && nanosleep(&interval, NULL) == 0;
}

/* The state is opened anew each time, since a restart may replace it. */
void watch(pid_t pid, const struct options *options)
{
    bool is_screen = terminal_is_screen();
    uint64_t requests_before = UINT64_MAX;
    aka_us before_us = 0;

    if (is_screen) {
        terminal_enter();
    }
    for (bool goes_on = true; goes_on;) {
        struct aka_snapshot *now = server_snapshot(pid, options->vhost);
        struct aka_sentence footer = aka_sentence("pid %d", (int)pid);
        uint64_t requests = 0;

        for (uint32_t i = 0; i < now->vhost_count; i++) {
            requests += now->vhosts[i].counters[AKA_COUNT_REQUESTS];
        }
        if (requests >= requests_before && now->taken_us > before_us) {
            aka_append(&footer, "   %s requests a second",
                       aka_grouped((requests - requests_before) * AKA_SECOND
                                   / (uint64_t)(now->taken_us - before_us))
                           .text);
        }
        requests_before = requests;
        before_us = now->taken_us;
        goes_on = (is_screen ? show : print)(options, now, footer);
        free(now);
    }
    if (is_screen) {
        terminal_leave();
    }
}
