/* SPDX-License-Identifier: Apache-2.0 */
/* The command line. */
#ifndef CROWD_OPTIONS_H
#define CROWD_OPTIONS_H

#include <stdbool.h>
#include <sys/socket.h>

#include "random.h"

#define MAX_OBJECTS 64
#define MAX_CONNECTIONS 6
#define SIZE_CLASSES 4

enum closing {
    CLOSING_LAZY,
    CLOSING_PROMPT,
    CLOSING_ORACLE
};

struct address {
    struct sockaddr_storage storage;
    socklen_t length; /* 0 when there is none */
};

struct paths {
    char **list;
    int count;
};

struct timing {
    struct dist rtt;
    struct dist pause;
    struct dist think;
};

struct options {
    struct address server;
    char authority[80];
    bool tls;

    int users;
    int pages;
    int seed;
    double warmup_s;
    double duration_s;
    double ramp_s;
    int surge_users;
    double surge_s[2];
    double surge_ramp_s;

    int objects[2];
    double size_weights[SIZE_CLASSES];
    const char *path;
    struct paths page_paths;
    const char *slow_path;
    double slow_share;
    const char *header;
    int connections;
    double silent_share;
    bool no_resumption;
    bool http2;
    enum closing closing;
    double read_mbit;
    int trickle_ms;
    int patience_ms;
    struct timing near;
    struct timing far;
    double far_share;
    double safari_share;
    double script_share;
    bool real_link;
    struct address source;
    int addresses;
    int cdn_addresses;

    bool progress;
    bool list_pages;
    const char *write_site;
};

/* Exits after --help, and with status 2 on a bad command line. */
void options_parse(struct options *options, int argc, char **argv);

#endif
