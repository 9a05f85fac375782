/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/process.h"

#include <errno.h>
#include <unistd.h>

#include "aka/os/clock.h"
#include "aka/os/socket.h"
#include "policy/announce.h"
#include "state/layout.h"

/* Every record is checked for a dead owner about this often, within a limit on
 * the checks, each a system call, that one request has to pay for. */
#define SWEEP_PERIOD_US (2 * AKA_SECOND)
#define SWEEP_MAX 64

static bool is_alive(int32_t pid)
{
    return kill(pid, 0) == 0 || errno != ESRCH;
}

void aka_process_start(struct aka_process *process,
                       const struct aka_process_options *options)
{
    process->options = *options;
    process->group =
        aka_group_join(&process->state, atomic_load(&process->listeners.key),
                       options->capacity, getpid(), aka_now_us());
}

void aka_process_sweep(const struct aka_state *state)
{
    for (uint32_t i = 0; i < state->shape.groups; i++) {
        struct aka_group group = aka_group_at(state, i);

        group.claim = (uint32_t)getpid();
        aka_group_sweep(&group, aka_group_used(&group), is_alive);
    }
}

/* Once a tick, reports how long a new connection stood in the listen queue.
 * That catches the first of a burst, which has waited longest. */
static void time_newcomer(const struct aka_process *process,
                          const struct aka_connection *connection,
                          aka_us now_us)
{
    const struct aka_state *state = &process->state;
    struct aka_observation seen = {0};

    if (connection && connection->state == AKA_ACCEPTED
        && aka_elect(&state->header->history.timed_us, AKA_TICK_US, now_us)) {
        seen.waited_us = aka_socket_queued_us(connection->fd);
    }
    if (seen.waited_us > 0) {
        aka_history_record(state, &seen, process->options.read_top, now_us);
    }
}

void aka_process_tick(const struct aka_process *process,
                      const struct aka_connection *connection, aka_us now_us)
{
    const struct aka_group *group = &process->group;
    struct aka_pressure *pressure = &group->head->pressure;
    aka_us elapsed_us = aka_elect(&pressure->ticked_us, AKA_TICK_US, now_us);
    struct aka_observation seen = {0};

    time_newcomer(process, connection, now_us);
    if (elapsed_us == 0) {
        return;
    }
    aka_group_sweep(
        group,
        (uint32_t)aka_clamp(aka_group_used(group)
                                * aka_min(elapsed_us, SWEEP_PERIOD_US)
                                / SWEEP_PERIOD_US,
                            1, SWEEP_MAX),
        is_alive);
    if (aka_listeners_fd(&process->listeners) >= 0) {
        struct aka_load load = aka_load_of(
            group, aka_listeners_backlog(&process->listeners), now_us);

        seen.backlog = load.waiting;
        aka_pressure_measure(pressure, load.waiting, now_us);
        aka_announce_steer(pressure, &load, elapsed_us, now_us);
    }
    aka_history_record(&process->state, &seen, process->options.read_top,
                       now_us);
}
