/* SPDX-License-Identifier: Apache-2.0 */
/* akactl: shows what adaptive keep-alive is doing in a running server. */
#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "aka/version.h"
#include "server.h"
#include "terminal.h"
#include "watch.h"

#define EXIT_USAGE 2

static bool status(const struct options *options, struct problem *problem)
{
    pid_t pid = server_find(options->target, problem);
    struct aka_snapshot *snapshot =
        pid > 0 ? server_snapshot(pid, options, problem) : NULL;
    struct aka_output out = output_to(stdout);
    struct aka_text_style style = terminal_style();

    if (!snapshot) {
        return false;
    }
    if (options->render) {
        options->render(&out, snapshot);
    }
    else if (options->command == COMMAND_ADVISE) {
        aka_text_advice(&out, snapshot, &style);
    }
    else if (options->command == COMMAND_TOP) {
        aka_text_top(&out, snapshot, &style);
    }
    else {
        aka_text_report(&out, snapshot, &style);
    }
    free(snapshot);
    return true;
}

static bool run(const struct options *options, struct problem *problem)
{
    switch (options->command) {
    case COMMAND_STATUS:
    case COMMAND_ADVISE:
        return status(options, problem);
    case COMMAND_TOP:
        return (!options->render && terminal_is_screen() ? watch : status)(
            options, problem);
    case COMMAND_WATCH:
        return watch(options, problem);
    case COMMAND_VERSION:
        printf("akactl " AKA_VERSION " (state layout %u)\n", AKA_LAYOUT);
        return true;
    default:
        fputs(usage, stdout);
        return true;
    }
}

static bool finish_output(struct problem *problem)
{
    if (fflush(stdout) != 0 || ferror(stdout)) {
        problem_set(problem, "cannot write the output: %s", strerror(errno));
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct options options;
    struct problem problem;

    setlocale(LC_CTYPE, "");
    if (!options_parse(&options, argc, argv, &problem)) {
        fprintf(stderr, "akactl: %s\nTry 'akactl --help'.\n", problem.text);
        return EXIT_USAGE;
    }
    if (!run(&options, &problem) || !finish_output(&problem)) {
        fprintf(stderr, "akactl: %s\n", problem.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
