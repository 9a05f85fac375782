/* SPDX-License-Identifier: Apache-2.0 */
/* The command line. */
#ifndef AKACTL_OPTIONS_H
#define AKACTL_OPTIONS_H

#include "aka/report/formats.h"
#include "problem.h"

enum command {
    COMMAND_HELP,
    COMMAND_VERSION,
    COMMAND_STATUS,
    COMMAND_ADVISE,
    COMMAND_TOP,
    COMMAND_WATCH,
    COMMANDS
};

struct options {
    enum command command;
    const char *target;    /* a pid or a pid file; NULL: the only server */
    const char *vhost;     /* NULL: the busiest */
    aka_render_fn *render; /* NULL: text, to suit the terminal */
    aka_us interval_us;
};

extern const char usage[];

bool options_parse(struct options *options, int argc, char **argv,
                   struct problem *problem);

#endif
