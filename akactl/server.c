/* SPDX-License-Identifier: Apache-2.0 */
#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aka/os/clock.h"
#include "aka/runtime/cpu.h"
#include "aka/os/ports.h"
#include "discover.h"
#include "process.h"

#define RESTART_WAIT_US (3 * AKA_SECOND)
#define RESTART_POLL_US (100 * AKA_MS)

static pid_t read_pid_file(const char *path, struct problem *problem)
{
    char text[32] = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    pid_t pid = 0;

    if (fd < 0 || read(fd, text, sizeof text - 1) < 0) {
        problem_set(problem, "%s is not a pid, nor a readable pid file: %s",
                    path, strerror(errno));
    }
    else {
        pid = parse_pid(text);
        if (pid == 0) {
            problem_set(problem, "%s does not hold a pid", path);
        }
    }
    if (fd >= 0) {
        close(fd);
    }
    return pid;
}

static pid_t find_now(const char *target, struct problem *problem)
{
    pid_t pid;

    if (!target) {
        return discover_server(problem);
    }
    pid = parse_pid(target);
    return pid > 0 ? pid : read_pid_file(target, problem);
}

static bool is_ready(pid_t pid)
{
    struct holding holding = process_open_state(pid);

    holding_close(&holding);
    return holding.finding == FOUND_STATE
           || holding.finding == FOUND_NO_PERMISSION || !process_is_httpd(pid);
}

/* apachectl returns before httpd has read its configuration, so an httpd that
 * has no state yet may be about to have one. */
pid_t server_find(const char *target, struct problem *problem)
{
    const struct timespec pause = aka_timespec(RESTART_POLL_US);
    aka_us deadline_us = aka_now_us() + RESTART_WAIT_US;
    pid_t pid = find_now(target, problem);

    while (!(pid > 0 ? is_ready(pid) : target || pid < 0)
           && aka_now_us() < deadline_us) {
        nanosleep(&pause, NULL);
        pid = find_now(target, problem);
    }
    return pid;
}

static void explain(const struct holding *holding, int pid,
                    struct problem *problem)
{
    switch (holding->finding) {
    case FOUND_NO_PROCESS:
        problem_set(problem, "there is no process %d", pid);
        break;
    case FOUND_NO_PERMISSION:
        problem_set(problem, "no permission to read process %d; run akactl %s",
                    pid,
                    geteuid() == 0 ? "with CAP_SYS_PTRACE, or name the "
                                     "server's parent process"
                                   : "as root, or as the user who started it");
        break;
    case FOUND_OTHER_LAYOUT:
        problem_set(problem,
                    "process %d keeps its state in layout version %u, and this "
                    "akactl reads version %u; use the akactl that came with "
                    "it, or stop and start the server if it was upgraded",
                    pid, holding->layout, AKA_LAYOUT);
        break;
    case FOUND_DAMAGED:
        problem_set(problem,
                    "the state of process %d is damaged; stop and start the "
                    "server to renew it",
                    pid);
        break;
    case FOUND_ERROR:
        problem_set(problem, "cannot read the state of process %d: %s", pid,
                    strerror(holding->error));
        break;
    default:
        problem_set(problem,
                    "process %d has loaded neither mod_adaptive_keepalive nor "
                    "libaka.so",
                    pid);
    }
}

/* With ListenCoresBucketsRatio, only the parent has every listener. */
static pid_t parent_or_self(pid_t pid, const struct holding *holding)
{
    pid_t parent = process_parent(pid);
    struct holding parents = process_open_state(parent);

    holding_close(&parents);
    return holds_state(&parents) && parents.inode == holding->inode ? parent
                                                                    : pid;
}

/* The state names processes as the server sees them, and in a container those
 * numbers mean other processes here. */
static int32_t pick_busy_process(pid_t server, const struct aka_state *state)
{
    int32_t pid = aka_cpu_pick(state, aka_now_us());

    return pid == server || process_parent(pid) == server ? pid : 0;
}

/* Finds out whether the queue moves, and whether workers wait for a CPU. */
static struct aka_look look_twice(pid_t server, const struct aka_state *state)
{
    struct timespec pause = aka_timespec(AKA_STALL_US);
    uint32_t admitted = aka_history_admitted(state);
    struct aka_cpu_reading cpu =
        aka_cpu_read(pick_busy_process(server, state), aka_now_us());
    struct aka_look look = {0};

    nanosleep(&pause, NULL);
    look.cpu = aka_cpu_since(state, &cpu, aka_now_us());
    look.backlog = aka_ports_of(server).backlog;
    if (look.backlog > 0 && aka_history_admitted(state) == admitted) {
        look.waited_us = AKA_STALL_US;
    }
    return look;
}

/* The server measures itself, unless nothing in it moves. The shim never
 * measures the CPU. */
static void take(struct aka_snapshot *snapshot, pid_t server,
                 const struct aka_state *state)
{
    const struct aka_workers *workers = &snapshot->history.workers;
    struct aka_look look = {.backlog = aka_ports_of(server).backlog};

    aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE, &look, aka_now_us());
    if (workers->is_stalled
        || (snapshot->variant == AKA_VARIANT_SHIM
            && workers->delay_us >= AKA_SEVERE_US)) {
        look = look_twice(server, state);
        aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE, &look,
                          aka_now_us());
    }
}

/* A host may be loaded and have no state. */
static struct aka_snapshot *
snapshot_of(pid_t pid, const struct holding *holding, struct problem *problem)
{
    const struct aka_state *state =
        holds_state(holding) ? &holding->state : NULL;
    enum aka_variant variant = AKA_VARIANT_MODULE;
    struct aka_snapshot *snapshot;

    if (!state
        && (holding->finding != FOUND_NOTHING
            || !process_has_variant(pid, &variant))) {
        explain(holding, (int)pid, problem);
        return NULL;
    }
    snapshot = malloc(aka_snapshot_bytes(state));
    if (!snapshot) {
        problem_set(problem, "out of memory");
    }
    else if (state) {
        take(snapshot, parent_or_self(pid, holding), state);
    }
    else {
        aka_snapshot_take(snapshot, NULL, variant, NULL, aka_now_us());
    }
    return snapshot;
}

struct aka_snapshot *server_snapshot(pid_t pid, const struct options *options,
                                     struct problem *problem)
{
    struct holding holding = process_open_state(pid);
    const char *vhost = options->vhost;
    struct aka_snapshot *snapshot = snapshot_of(pid, &holding, problem);

    holding_close(&holding);
    if (snapshot && vhost && !aka_snapshot_show_only(snapshot, vhost)) {
        problem_set(
            problem,
            "no virtual host '%s' learns apart; --json lists those that do",
            vhost);
        free(snapshot);
        return NULL;
    }
    return snapshot;
}
