/* SPDX-License-Identifier: Apache-2.0 */
/* The clock, in steps of a millisecond, and the results. */
#include "sim.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct sim sim;

const struct sim_kind sim_near = {.round_trip_ms = 40,
                                  .pause_ms = 40,
                                  .pause_sigma = 0.7,
                                  .think_ms = 2000,
                                  .objects = 10,
                                  .traits = UNIT_BROWSER,
                                  .is_measured = true};
const struct sim_kind sim_far = {.round_trip_ms = 150,
                                 .pause_ms = 200,
                                 .pause_sigma = 0.7,
                                 .think_ms = 4000,
                                 .objects = 10,
                                 .traits = UNIT_BROWSER,
                                 .is_measured = true};

void sim_start(enum sim_server server, const char *policy, uint32_t children,
               uint64_t seed)
{
    assert_in_range(children, 1, SIM_CHILDREN_MAX);
    unit_state_free(&sim.state);
    memset(&sim, 0, sizeof sim);
    sim.server = server;
    sim.settings = unit_settings(AKA_SETTING_POLICY, policy);
    sim.settings.mode = server >= SIM_STOCK ? AKA_MODE_OFF : AKA_MODE_ON;
    sim.state = unit_state(children, &sim.settings, SIM_CEILING_US);
    sim.child_count = children;
    sim.seed = seed;
    sim.now_us = UNIT_EPOCH_US;
    for (sim.current = 0; sim.current < children; sim.current++) {
        sim_child_start();
    }
}

static void run_millisecond(void)
{
    sim.now_us += AKA_MS;
    for (unsigned i = 0; i < sim.user_count; i++) {
        if (sim.moves_us[i] <= sim.now_us) {
            sim_user_move(&sim.users[i]);
        }
    }
    for (unsigned i = 0; i < sim.child_count; i++) {
        if (sim.alarms[i].at_us <= sim.now_us
            || (sim.alarms[i].on_newcomer && sim.queue_length > 0)) {
            sim.current = i;
            sim_child_run();
        }
    }
}

static void run_second(struct sim_result *result)
{
    uint64_t requests = result->requests;
    uint64_t announced = result->announced;
    aka_us timeout_us;
    double share;

    for (int ms = 0; ms < 1000; ms++) {
        run_millisecond();
    }
    timeout_us = aka_vhost_reported_us(&sim.state, 0);
    share = (double)(result->announced - announced)
            / (double)aka_max((int64_t)(result->requests - requests), 1);
    result->timeout_low_us = aka_min(result->timeout_low_us, timeout_us);
    result->timeout_high_us = aka_max(result->timeout_high_us, timeout_us);
    result->share_low = fmin(result->share_low, share);
    result->share_high = fmax(result->share_high, share);
}

static int compare_times(const void *a, const void *b)
{
    aka_us difference = *(const aka_us *)a - *(const aka_us *)b;

    return (difference > 0) - (difference < 0);
}

static double page_ms(unsigned percentile)
{
    aka_us page_us = sim.pages_us[sim.pages * percentile / 100];

    return sim.pages > 0 ? (double)page_us / AKA_MS : INFINITY;
}

struct sim_result sim_run(unsigned seconds)
{
    struct sim_result *result = &sim.result;
    double requests;

    *result = (struct sim_result){.timeout_low_us = AKA_NEVER, .share_low = 1};
    sim.pages = 0;
    sim.began_us = sim.now_us;
    for (unsigned second = 0; second < seconds; second++) {
        run_second(result);
    }
    qsort(sim.pages_us, sim.pages, sizeof *sim.pages_us, compare_times);
    requests = (double)aka_max((int64_t)result->requests, 1);
    result->requests_per_s = (double)result->requests / seconds;
    result->page_ms = page_ms(50);
    result->page_p95_ms = page_ms(95);
    result->races_per_1000 = 1000 * (double)result->races / requests;
    result->announced_share = (double)result->announced / requests;
    return *result;
}
