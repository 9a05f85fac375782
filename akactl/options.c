/* SPDX-License-Identifier: Apache-2.0 */
#include "options.h"

#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aka/version.h"
#include "aka/str.h"

#define INTERVAL_MIN_US (100 * AKA_MS)
#define EXIT_USAGE 2
#define HINT "\nTry 'akactl --help'."

static const char usage[] =
    "Usage: akactl status [--json | --prometheus | --vhost NAME] [PID | "
    "PIDFILE]\n"
    "       akactl advise [--json] [PID | PIDFILE]\n"
    "       akactl top [--json | --interval DURATION] [PID | PIDFILE]\n"
    "       akactl watch [--interval DURATION] [--vhost NAME] [PID | PIDFILE]\n"
    "\n"
    "Show what mod_adaptive_keepalive or libaka.so is doing in a running\n"
    "server. Name the server by any of its processes or by its pid file, or\n"
    "not at all if it is the only one. Run as root, or as the user who\n"
    "started the server.\n"
    "\n"
    "  status               print a report\n"
    "  advise               say what limits the server, and what to change\n"
    "  top                  list the routes and addresses that hold workers\n"
    "  watch                keep a report up to date; q quits\n"
    "\n"
    "      --json           print JSON\n"
    "      --prometheus     print Prometheus's text format\n"
    "      --vhost NAME     show this virtual host instead of the busiest\n"
    "  -n, --interval DUR   time between updates, as 500ms or 5s (default 1s)\n"
    "  -h, --help           print this help\n"
    "  -V, --version        print the version\n";

static const struct option long_options[] = {
    {"json", no_argument, NULL, 'j'},
    {"prometheus", no_argument, NULL, 'p'},
    {"vhost", required_argument, NULL, 'v'},
    {"interval", required_argument, NULL, 'n'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static void set_format(struct options *options, aka_render_fn *render)
{
    if (options->render && options->render != render) {
        errx(EXIT_USAGE, "give --json or --prometheus, not both" HINT);
    }
    options->render = render;
}

/* `word` is the last argument that getopt_long() was done with. */
static void take_option(struct options *options, int option, const char *word)
{
    switch (option) {
    case 'h':
        exit(fputs(usage, stdout) < 0 || fflush(stdout) != 0);
    case 'V':
        printf("akactl " AKA_VERSION " (state layout %u)\n", AKA_LAYOUT);
        exit(fflush(stdout) != 0);
    case 'j':
        set_format(options, aka_render_json);
        break;
    case 'p':
        set_format(options, aka_render_prometheus);
        break;
    case 'v':
        options->vhost = optarg;
        break;
    case 'n':
        if (!aka_str_duration(aka_str_trimmed(optarg), &options->interval_us)
            || options->interval_us < INTERVAL_MIN_US) {
            errx(EXIT_USAGE, "'%s' is not an interval from 100ms to 24h" HINT,
                 optarg);
        }
        break;
    case ':':
        errx(EXIT_USAGE, "%s needs a value" HINT, word);
    default:
        errx(EXIT_USAGE, "unknown option '%s'" HINT,
             word[1] == '-' ? word : (char[]){'-', (char)optopt, '\0'});
    }
}

/* What is wrong with the options for their command, or NULL. */
static const char *misfit(const struct options *options)
{
    bool is_top = options->text == aka_text_top;
    bool is_watch = options->text == aka_text_watch;

    if (options->render
        && (is_watch || (is_top && options->render != aka_render_json))) {
        return is_top ? "--prometheus goes with status"
                      : "--json and --prometheus go with status or advise";
    }
    if (options->vhost && options->render) {
        return "--json and --prometheus have every virtual host";
    }
    if (options->vhost && (is_top || options->text == aka_text_advice)) {
        return "top and advise are for the whole server, not one virtual host";
    }
    if (options->interval_us && (options->render || !(is_top || is_watch))) {
        return "--interval goes with watch, or with top as text";
    }
    return NULL;
}

static aka_text_fn *command_named(const char *word)
{
    static const struct {
        const char *name;
        aka_text_fn *text;
    } commands[] = {{"status", aka_text_status},
                    {"advise", aka_text_advice},
                    {"top", aka_text_top},
                    {"watch", aka_text_watch}};

    for (size_t i = 0; i < AKA_COUNT_OF(commands); i++) {
        if (strcmp(word, commands[i].name) == 0) {
            return commands[i].text;
        }
    }
    errx(EXIT_USAGE, "unknown command '%s'" HINT, word);
}

struct options options_parse(int argc, char **argv)
{
    struct options options = {0};
    int option;

    while ((option = getopt_long(argc, argv, ":n:hV", long_options, NULL))
           != -1) {
        take_option(&options, option, argv[optind - 1]);
    }
    if (optind >= argc) {
        errx(EXIT_USAGE, "give a command: status, advise, top or watch" HINT);
    }
    options.text = command_named(argv[optind]);
    options.target = argv[optind + 1];
    if (argc > optind + 2) {
        errx(EXIT_USAGE, "name one server, not '%s' too" HINT,
             argv[optind + 2]);
    }
    if (misfit(&options)) {
        errx(EXIT_USAGE, "%s" HINT, misfit(&options));
    }
    if (options.text == aka_text_top && options.render) {
        options.render = aka_render_top_json;
    }
    options.interval_us =
        options.interval_us ? options.interval_us : AKA_SECOND;
    return options;
}
