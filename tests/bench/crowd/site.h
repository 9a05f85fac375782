/* SPDX-License-Identifier: Apache-2.0 */
/* What the users ask for: SPECweb99's file sizes, and each kind of client's
 * request. */
#ifndef CROWD_SITE_H
#define CROWD_SITE_H

#include <netinet/in.h>

#include "options.h"

#define MAX_REQUEST 4096
#define MAX_HOST 64

enum agent {
    AGENT_CHROME,
    AGENT_SAFARI,
    AGENT_SCRIPT,
    AGENTS
};

/* What a request says about its user. */
struct sender {
    enum agent agent;
    char host[MAX_HOST];                 /* empty for the server's address */
    char forwarded_for[INET_ADDRSTRLEN]; /* empty unless it comes by a CDN */
};

struct object {
    const char *path; /* NULL for the site's file of `size` bytes */
    int size;
    int serial; /* what a * in the path stands for */
};

void site_write(const char *document_root);
struct object site_draw(const struct options *options, struct rng *rng);

/* Returns the request's length. */
size_t site_request(char request[MAX_REQUEST], const struct options *options,
                    const struct sender *sender, struct object object);

#endif
