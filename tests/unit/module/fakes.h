/* SPDX-License-Identifier: Apache-2.0 */
/* Stands in for httpd, APR and the rest of the module, so that the files whose
 * threads share connections can be run alone, and under TSan. */
#ifndef AKA_FAKES_H
#define AKA_FAKES_H

#include "../loopback.h"

#include "direct/mpm.h"

/* It is its own socket, as far as APR goes. */
struct fake_conn {
    struct aka_direct conn; /* first, so that the two can be cast */
    conn_rec c;
    struct pair pair;
};

extern struct unit_server fake_server;

/* Makes this process a child with so many threads, under that policy. */
void fake_start_child(uint32_t threads, const char *policy);

/* Runs the cleanup that the child has registered with its pool. */
void fake_stop_child(void);

/* A connection that has just had a response, and is idle. */
void fake_open(struct fake_conn *fake, unsigned traits, enum aka_place place);

uint64_t fake_counted(enum aka_counter counter);

#endif
