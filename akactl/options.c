/* SPDX-License-Identifier: Apache-2.0 */
#include "options.h"

#include <getopt.h>
#include <string.h>

#include "aka/words.h"

#define INTERVAL_MIN_US (100 * AKA_MS)

const char usage[] =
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

static bool set_format(struct options *options, aka_render_fn *render,
                       struct problem *problem)
{
    if (options->render && options->render != render) {
        problem_set(problem, "give --json or --prometheus, not both");
        return false;
    }
    options->render = render;
    return true;
}

static bool set_interval(struct options *options, const char *value,
                         struct problem *problem)
{
    if (!aka_word_duration(aka_word_trimmed(value), &options->interval_us)
        || options->interval_us < INTERVAL_MIN_US) {
        problem_set(problem, "'%s' is not an interval from 100ms to 24h",
                    value);
        return false;
    }
    return true;
}

/* `word` is the last argument that getopt_long() was done with. */
static bool take_option(struct options *options, int option, const char *word,
                        struct problem *problem)
{
    switch (option) {
    case 'j':
        return set_format(options, aka_render_json, problem);
    case 'p':
        return set_format(options, aka_render_prometheus, problem);
    case 'v':
        options->vhost = optarg;
        return true;
    case 'n':
        return set_interval(options, optarg, problem);
    case ':':
        problem_set(problem, "%s needs a value", word);
        return false;
    default:
        if (strncmp(word, "--", 2) == 0) {
            problem_set(problem, "unknown option '%s'", word);
        }
        else {
            problem_set(problem, "unknown option '-%c'", optopt);
        }
        return false;
    }
}

/* What is wrong with the options for their command, or NULL. */
static const char *misfit(const struct options *options)
{
    bool is_top = options->command == COMMAND_TOP;
    bool is_watch = options->command == COMMAND_WATCH;

    if (options->render
        && (is_watch || (is_top && options->render != aka_render_json))) {
        return is_top ? "--prometheus goes with status"
                      : "--json and --prometheus go with status or advise";
    }
    if (options->vhost && options->render) {
        return "--json and --prometheus have every virtual host";
    }
    if (options->vhost && (is_top || options->command == COMMAND_ADVISE)) {
        return "top and advise are for the whole server, not one virtual host";
    }
    if (options->interval_us && (options->render || !(is_top || is_watch))) {
        return "--interval goes with watch, or with top as text";
    }
    return NULL;
}

static enum command command_named(const char *word)
{
    static const char *const names[COMMANDS] = {[COMMAND_STATUS] = "status",
                                                [COMMAND_ADVISE] = "advise",
                                                [COMMAND_TOP] = "top",
                                                [COMMAND_WATCH] = "watch"};
    enum command command = COMMAND_STATUS;

    while (command < COMMANDS && strcmp(word, names[command]) != 0) {
        command++;
    }
    return command;
}

static bool take_operands(struct options *options, int count, char **words,
                          struct problem *problem)
{
    options->command = count > 0 ? command_named(words[0]) : COMMANDS;
    if (count == 0) {
        problem_set(problem, "give a command: status, advise, top or watch");
    }
    else if (options->command == COMMANDS) {
        problem_set(problem, "unknown command '%s'", words[0]);
    }
    else if (count > 2) {
        problem_set(problem, "name one server, not '%s' too", words[2]);
    }
    else if (misfit(options)) {
        problem_set(problem, "%s", misfit(options));
    }
    else {
        if (options->command == COMMAND_TOP && options->render) {
            options->render = aka_render_top_json;
        }
        options->target = count == 2 ? words[1] : NULL;
        options->interval_us =
            options->interval_us ? options->interval_us : AKA_SECOND;
        return true;
    }
    return false;
}

bool options_parse(struct options *options, int argc, char **argv,
                   struct problem *problem)
{
    int option;

    *options = (struct options){0};
    while ((option = getopt_long(argc, argv, ":n:hV", long_options, NULL))
           != -1) {
        if (option == 'h' || option == 'V') {
            options->command = option == 'h' ? COMMAND_HELP : COMMAND_VERSION;
            return true;
        }
        if (!take_option(options, option, argv[optind - 1], problem)) {
            return false;
        }
    }
    return take_operands(options, argc - optind, argv + optind, problem);
}
