/* SPDX-License-Identifier: Apache-2.0 */
#include "discover.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aka/os/ports.h"
#include "process.h"
#include "terminal.h"

#define LISTED_MAX 16U

struct server_list {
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
    struct mapping mapping = process_open_state(pid);
    bool serves = has_state(&mapping) ? aka_state_is_listening(&mapping.state)
                                      : mapping.result == FOUND_OTHER_LAYOUT;

    mapping_close(&mapping);
    return serves ? mapping.inode : 0;
}

/* A server goes by its parent, which outlives the children. Old children may
 * hold another region than it does after a restart. */
static void count_process(struct server_list *found, pid_t pid)
{
    ino_t inode = server_inode(pid);

    if (inode == 0 || found->count == LISTED_MAX
        || server_inode(process_parent(pid)) != 0) {
        return;
    }
    for (unsigned i = 0; i < found->count; i++) {
        if (found->servers[i].inode == inode) {
            return;
        }
    }
    found->servers[found->count].inode = inode;
    found->servers[found->count++].pid = pid;
}

static void describe_server(pid_t pid)
{
    struct aka_ports ports = aka_ports_of(pid);

    fprintf(stderr, "  %-7d", (int)pid);
    for (unsigned i = 0; i < ports.count; i++) {
        fprintf(stderr, "%s%u", i > 0 ? ", " : " port ", ports.numbers[i]);
    }
    fprintf(stderr, "%s  %s\n", ports.has_more ? ", ..." : "",
            process_command_line(pid).text);
}

pid_t discover_server(void)
{
    struct server_list found = {0};
    DIR *proc = opendir("/proc");
    const struct dirent *entry;

    if (!proc) {
        fail("cannot read /proc: %s", strerror(errno));
    }
    while ((entry = readdir(proc))) {
        pid_t pid = parse_pid(entry->d_name);

        if (pid > 0) {
            count_process(&found, pid);
        }
    }
    closedir(proc);
    if (found.count <= 1) {
        return found.servers[0].pid;
    }
    warnx("several servers are running; name one by its pid:");
    for (unsigned i = 0; i < found.count; i++) {
        describe_server(found.servers[i].pid);
    }
    fputs(found.count == LISTED_MAX ? "  ...\n" : "", stderr);
    exit(EXIT_FAILURE);
}
