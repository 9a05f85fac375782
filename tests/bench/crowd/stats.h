/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the users experienced. Rates and page times cover what finished after
 * the warm-up. Failures cover the whole run, since none is excusable.
 */
#ifndef CROWD_STATS_H
#define CROWD_STATS_H

#include "site.h"

enum outcome {
    OUTCOME_OK,
    OUTCOME_RACE, /* the request crossed the server's close of a reused
                     connection */
    OUTCOME_NO_CONNECTION,
    OUTCOME_UNANSWERED, /* a new connection was closed before any response */
    OUTCOME_CUT,
    OUTCOME_MALFORMED,
    OUTCOME_WRONG_LENGTH,
    OUTCOME_BAD_GATEWAY,
    OUTCOME_BAD_STATUS,
    OUTCOME_GIVEN_UP,
    OUTCOMES,
};

void stats_init(const struct options *options);

void stats_connection(void);
void stats_http2_connection(void);
void stats_bytes(int user, size_t count);

/* An early one is not explained by the timeout that the server advertised. */
void stats_race(bool early);

/* A request's final outcome. A race that is retried has none yet. */
void stats_request(int user, enum agent agent, enum outcome outcome);

void stats_page_begun(int user);
void stats_page_finished(int user, enum agent agent);

/* One line on stderr, about the time since the last. */
void stats_print_progress(void);

/* The result, on stdout. Nothing may be recorded afterwards. */
void stats_print_result(void);

#endif
