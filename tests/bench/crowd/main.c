/* SPDX-License-Identifier: Apache-2.0 */
/* The crowd: a seeded, closed-loop load generator that browses as people do. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "fatal.h"
#include "loop.h"
#include "stats.h"
#include "transport.h"
#include "user.h"

static volatile sig_atomic_t stopped;

static void on_signal(int number)
{
    (void)number;
    stopped = 1;
}

static void on_deadline(void *context)
{
    (void)context;
    stopped = 1;
}

static void on_tick(void *timer)
{
    stats_print_progress();
    timer_set(timer, SECOND_US);
}

static void prepare_process(void)
{
    struct rlimit files;

    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR
        || signal(SIGINT, on_signal) == SIG_ERR
        || signal(SIGTERM, on_signal) == SIG_ERR) {
        fatal("signal");
    }
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }

    /* Whoever reads the progress gets whole lines. */
    (void)setvbuf(stderr, NULL, _IOLBF, 0);
}

int main(int argc, char **argv)
{
    static struct options options;
    static struct timer deadline = {.callback = {on_deadline, NULL}};
    static struct timer tick = {.callback = {on_tick, &tick}};

    options_parse(&options, argc, argv);
    if (options.write_site) {
        site_write(options.write_site);
        return EXIT_SUCCESS;
    }

    prepare_process();
    transport_init(&options);
    stats_init(&options);
    loop_init();
    timer_set(&deadline,
              (int64_t)((options.warmup_s + options.duration_s) * SECOND_US));
    if (options.progress) {
        timer_set(&tick, SECOND_US);
    }
    users_start(&options);
    while (!stopped && !users_finished()) {
        loop_step();
    }

    stats_print_result();
    if (fflush(stdout) != 0) {
        fatal("stdout");
    }
    return EXIT_SUCCESS;
}
