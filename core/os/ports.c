/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/os/ports.h"

#include <dirent.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SOCKET_LINK "socket:["

/* The columns of /proc/net/tcp, when a colon too ends one. */
enum column {
    COLUMN_PORT = 2,
    COLUMN_STATE = 5,
    COLUMN_QUEUE = 7,
    COLUMN_INODE = 13,
    COLUMNS
};

/* A process's sockets, by inode. */
struct sockets {
    uint64_t *inodes;
    size_t count;
};

static void add_socket(struct sockets *sockets, const char *link)
{
    uint64_t *more;

    if (strncmp(link, SOCKET_LINK, strlen(SOCKET_LINK)) == 0
        && (more = realloc(sockets->inodes,
                           (sockets->count + 1) * sizeof *more))) {
        more[sockets->count++] = strtoull(link + strlen(SOCKET_LINK), NULL, 10);
        sockets->inodes = more;
    }
}

static struct sockets sockets_of(int32_t pid)
{
    struct sockets sockets = {0};
    const struct dirent *entry;
    char path[32];
    DIR *fds;

    snprintf(path, sizeof path, "/proc/%" PRId32 "/fd", pid);
    fds = opendir(path);
    if (!fds) {
        return sockets;
    }
    while ((entry = readdir(fds))) {
        char link[32] = {0};

        if (readlinkat(dirfd(fds), entry->d_name, link, sizeof link - 1) > 0) {
            add_socket(&sockets, link);
        }
    }
    closedir(fds);
    return sockets;
}

static bool has_socket(const struct sockets *sockets, uint64_t inode)
{
    for (size_t i = 0; i < sockets->count; i++) {
        if (sockets->inodes[i] == inode) {
            return true;
        }
    }
    return false;
}

static void add_port(struct aka_ports *ports, uint16_t number)
{
    for (unsigned i = 0; i < ports->count; i++) {
        if (ports->numbers[i] == number) {
            return;
        }
    }
    ports->has_more = ports->count == AKA_PORTS_MAX;
    if (!ports->has_more) {
        ports->numbers[ports->count++] = number;
    }
}

/* False if the line is not a listener's. */
static bool add_line(struct aka_ports *ports, const struct sockets *sockets,
                     char *line)
{
    uint64_t columns[COLUMNS] = {0};
    char *rest = NULL;
    const char *word = strtok_r(line, " :", &rest);

    for (unsigned i = 0; word && i < COLUMNS; i++) {
        columns[i] = strtoull(word, NULL, i == COLUMN_INODE ? 10 : 16);
        word = strtok_r(NULL, " :", &rest);
    }
    if (columns[COLUMN_STATE] != TCP_LISTEN) {
        return false;
    }
    if (has_socket(sockets, columns[COLUMN_INODE])) {
        ports->backlog += (uint32_t)columns[COLUMN_QUEUE];
        add_port(ports, (uint16_t)columns[COLUMN_PORT]);
    }
    return true;
}

/* After a heading come the listeners, and then perhaps a million others. */
static void add_table(struct aka_ports *ports, const struct sockets *sockets,
                      int32_t pid, const char *name)
{
    char line[256];
    FILE *file;

    snprintf(line, sizeof line, "/proc/%" PRId32 "/net/%s", pid, name);
    file = fopen(line, "re");
    if (!file) {
        return;
    }
    if (fgets(line, sizeof line, file)) {
        while (fgets(line, sizeof line, file)
               && add_line(ports, sockets, line)) {
        }
    }
    fclose(file);
}

struct aka_ports aka_ports_of(int32_t pid)
{
    struct sockets sockets = sockets_of(pid);
    struct aka_ports ports = {0};

    add_table(&ports, &sockets, pid, "tcp");
    add_table(&ports, &sockets, pid, "tcp6");
    free(sockets.inodes);
    return ports;
}
