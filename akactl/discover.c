/* SPDX-License-Identifier: Apache-2.0 */
#include "discover.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "process.h"

#define LISTED_MAX 16U

struct census {
    struct {
        ino_t inode;
        pid_t pid;
    } servers[LISTED_MAX];
    unsigned count;
};

/* The inode of the region of a process that serves, or 0. One with another
 * layout counts, so that the user is told why it cannot be read. */
static ino_t server_inode(pid_t pid)
{
    struct holding holding = process_open_state(pid);
    bool serves = holds_state(&holding) ? aka_state_is_listening(&holding.state)
                                        : holding.finding == FOUND_OTHER_LAYOUT;

    holding_close(&holding);
    return serves ? holding.inode : 0;
}

/* A server goes by its parent, which outlives the children. Old children may
 * hold another region than it does after a restart. */
static void count_process(struct census *census, pid_t pid)
{
    ino_t inode = server_inode(pid);

    if (inode == 0 || census->count == LISTED_MAX
        || server_inode(process_parent(pid)) != 0) {
        return;
    }
    for (unsigned i = 0; i < census->count; i++) {
        if (census->servers[i].inode == inode) {
            return;
        }
    }
    census->servers[census->count].inode = inode;
    census->servers[census->count++].pid = pid;
}

static void list_servers(const struct census *census, struct problem *problem)
{
    char list[LISTED_MAX * sizeof " 2147483647"];
    size_t length = 0;

    for (unsigned i = 0; i < census->count; i++) {
        length += (size_t)snprintf(list + length, sizeof list - length, " %d",
                                   (int)census->servers[i].pid);
    }
    problem_set(problem,
                "several servers are running; name one by its pid:%s%s", list,
                census->count == LISTED_MAX ? " ..." : "");
}

pid_t discover_server(struct problem *problem)
{
    struct census census = {0};
    DIR *proc = opendir("/proc");
    const struct dirent *entry;

    if (!proc) {
        problem_set(problem, "cannot read /proc: %s", strerror(errno));
        return 0;
    }
    while ((entry = readdir(proc))) {
        pid_t pid = parse_pid(entry->d_name);

        if (pid > 0) {
            count_process(&census, pid);
        }
    }
    closedir(proc);
    if (census.count == 0) {
        problem_set(problem, "found no server with the module or the shim%s",
                    geteuid() == 0 ? ""
                                   : " among your own processes; try as root");
    }
    else if (census.count > 1) {
        list_servers(&census, problem);
    }
    return census.count == 1 ? census.servers[0].pid : 0;
}
