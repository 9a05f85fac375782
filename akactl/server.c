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
    struct mapping mapping = process_open_state(pid);

    mapping_close(&mapping);
    return mapping.result == FOUND_STATE
           || mapping.result == FOUND_NO_PERMISSION || !process_is_httpd(pid);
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

static _Noreturn void explain(const struct mapping *mapping, int pid)
{
    switch (mapping->result) {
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
             pid, mapping->layout, AKA_LAYOUT);
    case FOUND_DAMAGED:
        fail("the state of process %d is damaged; stop and start the server to "
             "renew it",
             pid);
    case FOUND_ERROR:
        fail("cannot read the state of process %d: %s", pid,
             strerror(mapping->error));
    default:
        fail("process %d has loaded neither mod_adaptive_keepalive nor "
             "libaka.so",
             pid);
    }
}

/* With ListenCoresBucketsRatio, only the parent has every listener. */
static pid_t parent_or_self(pid_t pid, const struct mapping *mapping)
{
    pid_t parent = process_parent(pid);
    struct mapping parents = process_open_state(parent);

    mapping_close(&parents);
    return has_state(&parents) && parents.inode == mapping->inode ? parent
                                                                  : pid;
}

/* Finds out whether the queue moves. */
static struct aka_observation observe_twice(pid_t server,
                                            const struct aka_state *state)
{
    struct timespec pause = aka_timespec(AKA_STALL_US);
    uint32_t admitted = aka_history_admitted(state);
    struct aka_observation seen = {0};

    nanosleep(&pause, NULL);
    seen.backlog = aka_ports_of(server).backlog;
    if (seen.backlog > 0 && aka_history_admitted(state) == admitted) {
        seen.waited_us = AKA_STALL_US;
    }
    return seen;
}

/* The server measures itself, unless nothing in it moves. Event can stop
 * accepting while it has threads free. */
static void take(struct aka_snapshot *snapshot, pid_t server,
                 const struct aka_state *state)
{
    const struct aka_workers *workers = &snapshot->history.workers;
    struct aka_observation seen = {.backlog = aka_ports_of(server).backlog};

    aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE, &seen, aka_now_us());
    if (workers->is_stalled || (seen.backlog > 0 && !workers->is_queueing)) {
        seen = observe_twice(server, state);
        aka_snapshot_take(snapshot, state, AKA_VARIANT_MODULE, &seen,
                          aka_now_us());
    }
}

struct aka_snapshot *server_snapshot(pid_t pid, const char *vhost)
{
    struct mapping mapping = process_open_state(pid);
    const struct aka_state *state = has_state(&mapping) ? &mapping.state : NULL;
    enum aka_variant variant = AKA_VARIANT_MODULE;
    struct aka_snapshot *snapshot;

    /* A host may be loaded and have no state. */
    if (!state
        && (mapping.result != FOUND_NOTHING
            || !process_has_variant(pid, &variant))) {
        explain(&mapping, (int)pid);
    }
    snapshot = malloc(aka_snapshot_bytes(state));
    if (!snapshot) {
        fail("out of memory");
    }
    if (state) {
        take(snapshot, parent_or_self(pid, &mapping), state);
    }
    else {
        aka_snapshot_take(snapshot, NULL, variant, NULL, aka_now_us());
    }
    mapping_close(&mapping);
    if (vhost && !aka_snapshot_show_only(snapshot, vhost)) {
        free(snapshot);
        fail("there is no virtual host '%s'; --json lists them all", vhost);
    }
    return snapshot;
}
