/* SPDX-License-Identifier: Apache-2.0 */
/* The command line. */
#ifndef AKACTL_OPTIONS_H
#define AKACTL_OPTIONS_H

#include "text.h"

struct options {
    aka_text_fn *text;     /* the command's view */
    aka_render_fn *render; /* a format for programs in its place, or NULL */
    const char *target;    /* a pid or a pid file; NULL: the only server */
    const char *vhost;     /* NULL: the busiest */
    aka_us interval_us;
};

/* It exits after --help or --version, and at a mistake. */
struct options options_parse(int argc, char **argv);

#endif
