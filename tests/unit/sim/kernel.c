/* SPDX-License-Identifier: Apache-2.0 */
/* Stands in, at link time, for all that the wait and the tick ask of the
 * kernel. A child's process id is its index plus one. */
#include "sim.h"

#include <errno.h>
#include <unistd.h>

#include "aka/os/clock.h"
#include "aka/os/socket.h"
#include "aka/runtime/delivery.h"

#define LISTENERS_FD 3

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    (void)clock;
    *now = aka_timespec(sim.now_us);
    return 0;
}

pid_t getpid(void)
{
    return (pid_t)sim.current + 1;
}

/* No child dies. */
int kill(pid_t pid, int number)
{
    (void)pid;
    (void)number;
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

int sim_ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
              const sigset_t *mask)
{
    struct sim_alarm *alarm = &sim.alarms[sim.current];

    (void)mask;
    if (timeout) {
        alarm->at_us =
            aka_min(alarm->at_us, sim.now_us + timeout->tv_sec * AKA_SECOND
                                      + timeout->tv_nsec / 1000);
    }
    alarm->on_newcomer = count > 0 && fds[count - 1].fd == LISTENERS_FD;
    errno = EINTR;
    return -1;
}

int aka_listeners_fd(const struct aka_listeners *listeners)
{
    (void)listeners;
    return LISTENERS_FD;
}

uint32_t aka_listeners_backlog(const struct aka_listeners *listeners)
{
    (void)listeners;
    return sim.queue_length;
}

bool aka_delivery_confirm(struct aka_connection *connection, aka_us now_us)
{
    if (sim_user_of(connection)->step == SIM_ASKING) {
        aka_connection_postpone(connection, now_us);
        return false;
    }
    return true;
}

/* Only reports use it. */
aka_us aka_socket_queued_us(int fd)
{
    (void)fd;
    return 0;
}
