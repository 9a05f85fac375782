/* SPDX-License-Identifier: Apache-2.0 */
#include "unit.h"

#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

/* SplitMix64. */
uint64_t unit_random(uint64_t *seed)
{
    uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);

    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

double unit_uniform(uint64_t *seed)
{
    return ((double)(unit_random(seed) >> 12) + 0.5) / 0x1p52;
}

double unit_lognormal(uint64_t *seed, double median, double sigma)
{
    double radius = sqrt(-2 * log(unit_uniform(seed)));

    return median * exp(sigma * radius * cos(2 * M_PI * unit_uniform(seed)));
}

void unit_configure(const struct aka_state *state,
                    const struct aka_settings *settings, aka_us ceiling_us)
{
    const struct aka_vhost_entry entry = {"test", settings, ceiling_us,
                                          &(uint32_t){0}};
    bool *taken = calloc(aka_state_vhost_room(state), sizeof *taken);

    aka_state_place_vhosts(state, &entry, 1, taken);
    free(taken);
}

struct aka_state unit_state(uint32_t records,
                            const struct aka_settings *settings,
                            aka_us ceiling_us)
{
    struct aka_shape shape = {.vhosts = 1, .groups = 1, .records = records};
    size_t bytes = aka_state_bytes(shape);
    void *memory = aligned_alloc(64, bytes);
    struct aka_state state;

    if (!memory) {
        abort();
    }
    memset(memory, 0, bytes);
    aka_state_init(&state, memory, shape, UNIT_EPOCH_US);
    unit_configure(&state, settings, ceiling_us);
    return state;
}

void unit_state_free(const struct aka_state *state)
{
    free(state->header);
}

struct aka_settings unit_settings(enum aka_setting which, const char *value)
{
    struct aka_settings settings;
    struct aka_refusal refusal;

    aka_settings_init(&settings);
    assert_true(aka_settings_parse(&settings, which, value, &refusal));
    return settings;
}

void unit_start(struct unit_server *server, uint32_t workers,
                enum aka_setting which, const char *value)
{
    unit_state_free(&server->state);
    server->settings = unit_settings(which, value);
    server->state = unit_state(workers, &server->settings, UNIT_CEILING_US);
    server->group =
        aka_group_join(&server->state, 1, workers, 1, UNIT_EPOCH_US);
}

void unit_open(struct aka_connection *connection,
               const struct unit_server *server, int fd, uint8_t host,
               aka_us now_us)
{
    const struct sockaddr_in peer = {.sin_family = AF_INET,
                                     .sin_addr = {htonl(0xc6120000U + host)}};

    aka_connection_open(connection, &server->group, fd,
                        (const struct sockaddr *)&peer, &server->settings, 0);
    aka_connection_admit(connection, now_us);
}

enum aka_plan unit_answer(struct aka_connection *connection, unsigned traits,
                          enum aka_place place, aka_us now_us)
{
    const struct aka_response response = {.settings = connection->settings,
                                          .traits = traits,
                                          .ceiling_us = UNIT_CEILING_US,
                                          .keeps_alive = true,
                                          .place = place};
    enum aka_plan plan;

    aka_connection_settle(connection, AKA_END_REQUEST, now_us);
    plan = aka_connection_respond(connection, &response, now_us);
    aka_connection_wait(connection, now_us);
    return plan;
}
