/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/shortage.h"

static const struct {
    const char *name;
    const char *cause;
} bottlenecks[AKA_BOTTLENECKS] = {
    [AKA_BOTTLENECK_NONE] = {"none", "of something that was not seen"},
    [AKA_BOTTLENECK_IDLE] = {"idle_connections",
                             "idle connections took up the room"},
    [AKA_BOTTLENECK_HTTP2] = {"idle_http2",
                              "idle HTTP/2 connections held the workers"},
    [AKA_BOTTLENECK_REQUESTS] = {"slow_requests",
                                 "slow requests took up the workers"},
    [AKA_BOTTLENECK_MEMORY] = {"memory", "no more children fitted in memory"},
    [AKA_BOTTLENECK_STARTING] = {"starting",
                                 "httpd was still starting workers"},
    [AKA_BOTTLENECK_CPU] = {"cpu", "the workers were short of CPU"},
};

enum aka_bottleneck aka_bottleneck_now(const struct aka_workers *workers,
                                       enum aka_model model)
{
    const uint32_t *in_state = workers->in_state;
    uint32_t active =
        in_state[AKA_WORKER_SERVING] + in_state[AKA_WORKER_HANDSHAKE];

    /* An event child with threads to spare is at its limit of connections. */
    if (model == AKA_MODEL_EVENT) {
        return 2 * active > workers->capacity ? AKA_BOTTLENECK_REQUESTS
                                              : AKA_BOTTLENECK_IDLE;
    }
    if (workers->occupied > 0 && 2 * active <= workers->occupied) {
        return 2 * in_state[AKA_WORKER_IDLE_HTTP2] + active > workers->occupied
                   ? AKA_BOTTLENECK_HTTP2
                   : AKA_BOTTLENECK_IDLE;
    }
    /* Some of a full pool are always between two connections. */
    return workers->occupied + aka_max(workers->capacity / 4, 1)
                   < workers->capacity
               ? AKA_BOTTLENECK_STARTING
               : AKA_BOTTLENECK_REQUESTS;
}

enum aka_bottleneck aka_bottleneck_of(const struct aka_shortage *shortage)
{
    enum aka_bottleneck longest = AKA_BOTTLENECK_NONE;

    for (unsigned i = 1; i < AKA_BOTTLENECKS; i++) {
        if (shortage->seen_us[i] > shortage->seen_us[longest]) {
            longest = i;
        }
    }
    return (longest == AKA_BOTTLENECK_REQUESTS
            || longest == AKA_BOTTLENECK_STARTING)
                   && aka_cpu_is_contended(&shortage->cpu)
               ? AKA_BOTTLENECK_CPU
               : longest;
}

const char *aka_bottleneck_name(enum aka_bottleneck bottleneck)
{
    return bottlenecks[bottleneck].name;
}

const char *aka_bottleneck_cause(enum aka_bottleneck bottleneck)
{
    return bottlenecks[bottleneck].cause;
}

/* A third is what three workers that never sleep get on two CPUs. */
bool aka_cpu_is_contended(const struct aka_cpu_use *cpu)
{
    return cpu->runnable_us > cpu->worker_us / 3;
}

bool aka_cpu_is_used_up(const struct aka_cpu_use *cpu)
{
    return cpu->busy_us > cpu->machine_us - cpu->machine_us / 10;
}

void aka_cpu_use_add(struct aka_cpu_use *sum, const struct aka_cpu_use *more)
{
    sum->worker_us += more->worker_us;
    sum->runnable_us += more->runnable_us;
    sum->machine_us += more->machine_us;
    sum->busy_us += more->busy_us;
}
