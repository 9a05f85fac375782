/* SPDX-License-Identifier: Apache-2.0 */
/* What the unit tests share: cmocka, seeded randomness and a private state. */
#ifndef AKA_UNIT_H
#define AKA_UNIT_H

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "aka/runtime/connection.h"
#include "state/layout.h"

#define UNIT_BROWSER AKA_TRAITS_BROWSER
#define UNIT_SCRIPT AKA_TRAIT_SAFE_METHOD

/* The fake clock starts here, since 0 means "never set". */
#define UNIT_EPOCH_US (1000 * AKA_SECOND)

uint64_t unit_random(uint64_t *seed);

/* Uniform, above 0 and below 1. */
double unit_uniform(uint64_t *seed);
double unit_lognormal(uint64_t *seed, double median, double sigma);

/* State on the heap, with one group and the main server configured. */
struct aka_state unit_state(uint32_t records,
                            const struct aka_settings *settings,
                            aka_us ceiling_us);
void unit_configure(const struct aka_state *state,
                    const struct aka_settings *settings, aka_us ceiling_us);
void unit_state_free(const struct aka_state *state);

/* The default settings with one changed, which must be accepted. */
struct aka_settings unit_settings(enum aka_setting which, const char *value);

/* A state, and one process's view of it. It must stay where it is. */
struct unit_server {
    struct aka_settings settings;
    struct aka_state state;
    struct aka_group group;
};

#define UNIT_CEILING_US (5 * AKA_SECOND)
#define UNIT_AT(ms) (UNIT_EPOCH_US + AKA_MS * (ms))

/* Starts afresh, with one setting changed. `server` may be all zeroes. */
void unit_start(struct unit_server *server, uint32_t workers,
                enum aka_setting which, const char *value);

/* Opens a connection from 198.18.0.`host`, which is not protected. */
void unit_open(struct aka_connection *connection,
               const struct unit_server *server, int fd, uint8_t host,
               aka_us now_us);

/* Answers a request on it, after which it waits for the next. */
enum aka_plan unit_answer(struct aka_connection *connection, unsigned traits,
                          enum aka_place place, aka_us now_us);

/* Only a test that fails waits this long for anything. */
#define UNIT_PATIENCE_MS 20000

/* Waits for another thread, or the kernel, to make the condition true. */
#define UNIT_AWAIT(condition)                                                  \
    for (int waited_ms = 0; !(condition); waited_ms++) {                       \
        if (waited_ms == UNIT_PATIENCE_MS) {                                   \
            fail_msg("never true: %s", #condition);                            \
        }                                                                      \
        poll(NULL, 0, 1);                                                      \
    }

#endif
