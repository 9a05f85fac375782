/* SPDX-License-Identifier: Apache-2.0 */
#include "server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "aka/os/clock.h"
#include "discover.h"
#include "process.h"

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

pid_t server_find(const char *target, struct problem *problem)
{
    pid_t pid;

    if (!target) {
        return discover_server(problem);
    }
    pid = parse_pid(target);
    return pid > 0 ? pid : read_pid_file(target, problem);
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

static struct aka_snapshot *take(const struct aka_state *state,
                                 enum aka_variant variant,
                                 struct problem *problem)
{
    struct aka_snapshot *snapshot = malloc(aka_snapshot_bytes(state));

    if (!snapshot) {
        problem_set(problem, "out of memory");
        return NULL;
    }
    aka_snapshot_take(snapshot, state, variant, aka_now_us());
    return snapshot;
}

struct aka_snapshot *server_snapshot(pid_t pid, const char *vhost,
                                     struct problem *problem)
{
    struct holding holding = process_open_state(pid);
    struct aka_snapshot *snapshot = NULL;
    enum aka_variant variant = AKA_VARIANT_MODULE;

    if (holds_state(&holding)) {
        snapshot = take(&holding.state, variant, problem);
    }
    else if (holding.finding == FOUND_NOTHING
             && process_has_variant(pid, &variant)) {
        snapshot = take(NULL, variant, problem);
    }
    else {
        explain(&holding, (int)pid, problem);
    }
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
