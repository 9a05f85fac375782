/* SPDX-License-Identifier: Apache-2.0 */
#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aka/os/clock.h"
#include "aka/os/ports.h"
#include "discover.h"
#include "process.h"
#include "terminal.h"

#define RESTART_WAIT_US (3 * AKA_SECOND)
#define RESTART_POLL_US (100 * AKA_MS)

static pid_t read_pid_file(const char *path)
{
    char text[32] = {0};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

    if (fd < 0 || read(fd, text, sizeof text - 1) < 0) {
        fail("%s is not a pid, nor a readable pid file: %s", path,
             strerror(errno));
    }
    close(fd);
    if (parse_pid(text) == 0) {
        fail("%s does not hold a pid", path);
    }
    return parse_pid(text);
}

static pid_t find_now(const char *target)
{
    if (!target) {
        return discover_server();
    }
    return parse_pid(target) > 0 ? parse_pid(target) : read_pid_file(target);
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
pid_t server_find(const char *target)
{
    const struct timespec pause = aka_timespec(RESTART_POLL_US);
    aka_us deadline_us = aka_now_us() + RESTART_WAIT_US;
    pid_t pid;

    while (((pid = find_now(target)) == 0 || !is_ready(pid))
           && aka_now_us() < deadline_us) {
        nanosleep(&pause, NULL);
    }
    if (pid == 0) {
        fail("found no server with the module or the shim%s",
             geteuid() == 0 ? "" : " among your own processes; try as root");
    }
    return pid;
}

static _Noreturn void explain(const struct holding *holding, int pid)
{
    switch (holding->finding) {
    case FOUND_NO_PROCESS:
        fail("there is no process %d", pid);
    case FOUND_NO_PERMISSION:
        fail("no permission to read process %d; run akactl %s", pid,
             geteuid() == 0
                 ? "with CAP_SYS_PTRACE, or name the server's parent process"
                 : "as root, or as the user who started it");
    case FOUND_OTHER_LAYOUT:
        fail("process %d keeps its state in layout version %u, and this akactl "
             "reads version %u; use the akactl that came with it, or stop and "
             "start the server if it was upgraded",
             pid, holding->layout, AKA_LAYOUT);
    case FOUND_DAMAGED:
        fail("the state of process %d is damaged; stop and start the server to "
             "renew it",
             pid);
    case FOUND_ERROR:
        fail("cannot read the state of process %d: %s", pid,
             strerror(holding->error));
    default:
        fail("process %d has loaded neither mod_adaptive_keepalive nor "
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

/* Finds out whether the queue moves. */
static struct aka_look look_twice(pid_t server, const struct aka_state *state)
{
    struct timespec pause = aka_timespec(AKA_STALL_US);
    uint32_t admitted = aka_history_admitted(state);
    struct aka_look look = {0};

    nanosleep(&pause, NULL);
    look.backlog = aka_ports_of(server).backlog;
    if (look.backlog > 0 && aka_history_admitted(state) == admitted) {
        look.waited_us = AKA_STALL_US;
    }
    return look;
}

/* The server measures itself, unless nothing in it moves. Event can stop
 * accepting while it has threads free. */
static void take(struct aka_snapshot *snapshot, pid_t server,
                 const struct aka_state *state)
{
    const struct aka_workers *workers = &snapshot->history.workers;
    struct aka_look look = {.backlog = aka_ports_of(server).backlog};

    aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE, &look, aka_now_us());
    if (workers->is_stalled || (look.backlog > 0 && !workers->is_queueing)) {
        look = look_twice(server, state);
        aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE, &look,
                          aka_now_us());
    }
}

struct aka_snapshot *server_snapshot(pid_t pid, const char *vhost)
{
    struct holding holding = process_open_state(pid);
    const struct aka_state *state =
        holds_state(&holding) ? &holding.state : NULL;
    enum aka_variant variant = AKA_VARIANT_MODULE;
    struct aka_snapshot *snapshot;

    /* A host may be loaded and have no state. */
    if (!state
        && (holding.finding != FOUND_NOTHING
            || !process_has_variant(pid, &variant))) {
        explain(&holding, (int)pid);
    }
    snapshot = malloc(aka_snapshot_bytes(state));
    if (!snapshot) {
        fail("out of memory");
    }
    if (state) {
        take(snapshot, parent_or_self(pid, &holding), state);
    }
    else {
        aka_snapshot_take(snapshot, NULL, variant, NULL, aka_now_us());
    }
    holding_close(&holding);
    if (vhost && !aka_snapshot_show_only(snapshot, vhost)) {
        free(snapshot);
        fail("there is no virtual host '%s'; --json lists them all", vhost);
    }
    return snapshot;
}
