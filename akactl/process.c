/* SPDX-License-Identifier: Apache-2.0 */
#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aka/state/region.h"

#define REGION_LINK "/memfd:" AKA_REGION_NAME " (deleted)"

struct path {
    char text[64];
};

static struct path proc_path(pid_t pid, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "/proc/%d/%s", (int)pid, name);
    return path;
}

/* `missing` is what it means that the file is gone. */
static struct mapping failure(int error, enum lookup missing)
{
    if (error == EACCES || error == EPERM) {
        return (struct mapping){.result = FOUND_NO_PERMISSION};
    }
    if (error == ENOENT || error == ESRCH) {
        return (struct mapping){.result = missing};
    }
    return (struct mapping){.result = FOUND_ERROR, .error = error};
}

/* False with errno set. */
static bool links_to_region(int directory, const char *name)
{
    char target[sizeof REGION_LINK + 1] = {0};

    if (readlinkat(directory, name, target, sizeof target - 1) < 0) {
        return false;
    }
    errno = ENOENT;
    return strcmp(target, REGION_LINK) == 0;
}

/* The process may swap the descriptor at any moment, and root must not open a
 * device by mistake. So the file is pinned, checked again, and then opened. */
static int open_region(int directory, const char *name)
{
    struct path own;
    int pinned;
    int fd = -1;
    int error;

    if (!links_to_region(directory, name)) {
        return -1;
    }
    pinned = openat(directory, name, O_PATH | O_CLOEXEC);
    if (pinned < 0) {
        return -1;
    }
    snprintf(own.text, sizeof own.text, "/proc/self/fd/%d", pinned);
    if (links_to_region(AT_FDCWD, own.text)) {
        fd = open(own.text, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    }
    error = errno;
    close(pinned);
    errno = error;
    return fd;
}

/* The process may have another state, of the host that does the work. */
static bool is_spare(const struct aka_state *state)
{
    enum aka_inactive inactive = aka_state_inactive(state);

    return inactive == AKA_INACTIVE_MODULE || inactive == AKA_INACTIVE_UNLOADED;
}

static enum lookup attach(struct mapping *mapping)
{
    switch (
        aka_state_attach(&mapping->state, mapping->memory, mapping->bytes)) {
    case AKA_STATE_OK:
        return is_spare(&mapping->state) ? FOUND_SPARE_STATE : FOUND_STATE;
    case AKA_STATE_OTHER_LAYOUT:
        mapping->layout = aka_state_layout(mapping->memory);
        return FOUND_OTHER_LAYOUT;
    default:
        return FOUND_DAMAGED;
    }
}

/* A mapping is safe to read only if the file cannot shrink, and the size is
 * final only once that is known. */
static struct mapping map_region(int fd)
{
    struct mapping mapping = {.result = FOUND_DAMAGED};
    int seals = fcntl(fd, F_GET_SEALS);
    struct stat file;

    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &file) != 0
        || file.st_size <= 0 || file.st_size > INT32_MAX) {
        return mapping;
    }
    mapping.inode = file.st_ino;
    mapping.bytes = (size_t)file.st_size;
    mapping.memory = mmap(NULL, mapping.bytes, PROT_READ, MAP_SHARED, fd, 0);
    if (mapping.memory == MAP_FAILED) {
        return failure(errno, FOUND_DAMAGED);
    }
    mapping.result = attach(&mapping);
    return mapping;
}

static struct mapping inspect_descriptor(int directory, const char *name)
{
    int fd = open_region(directory, name);
    struct mapping mapping;

    if (fd < 0) {
        return failure(errno, FOUND_NOTHING);
    }
    mapping = map_region(fd);
    close(fd);
    return mapping;
}

struct mapping process_open_state(pid_t pid)
{
    DIR *directory = opendir(proc_path(pid, "fd").text);
    struct mapping best = {.result = FOUND_NOTHING};
    const struct dirent *entry;

    if (!directory) {
        return failure(errno, FOUND_NO_PROCESS);
    }
    while (best.result != FOUND_STATE && (entry = readdir(directory))) {
        struct mapping next;

        if (entry->d_name[0] == '.') {
            continue;
        }
        next = inspect_descriptor(dirfd(directory), entry->d_name);
        if (next.result < best.result) {
            mapping_close(&best);
            best = next;
        }
        else {
            mapping_close(&next);
        }
    }
    closedir(directory);
    return best;
}

void mapping_close(struct mapping *mapping)
{
    if (mapping->memory) {
        munmap(mapping->memory, mapping->bytes);
        mapping->memory = NULL;
    }
}

/* Finds the first line of a file under /proc/PID that has `wanted` in it. */
static bool find_line(pid_t pid, const char *name, const char *wanted,
                      char *line, int size)
{
    FILE *file = fopen(proc_path(pid, name).text, "re");
    bool found = false;

    if (!file) {
        return false;
    }
    while (!found && fgets(line, size, file)) {
        found = strstr(line, wanted) != NULL;
    }
    fclose(file);
    return found;
}

bool process_has_variant(pid_t pid, enum aka_variant *variant)
{
    char line[PATH_MAX];

    *variant = AKA_VARIANT_MODULE;
    if (find_line(pid, "maps", "/mod_adaptive_keepalive.so", line, PATH_MAX)) {
        return true;
    }
    *variant = AKA_VARIANT_SHIM;
    return find_line(pid, "maps", "/libaka.so", line, PATH_MAX);
}

struct aka_sentence process_command_line(pid_t pid)
{
    FILE *file = fopen(proc_path(pid, "cmdline").text, "re");
    struct aka_sentence line = {""};
    size_t length = 0;

    if (file) {
        length = fread(line.text, 1, sizeof line.text - 1, file);
        fclose(file);
    }
    for (size_t i = 0; i < length; i++) {
        line.text[i] = aka_printable((char)(line.text[i] ? line.text[i] : ' '));
    }
    return line;
}

bool process_is_httpd(pid_t pid)
{
    char line[32];

    return find_line(pid, "comm", "apache", line, sizeof line)
           || find_line(pid, "comm", "httpd", line, sizeof line);
}

pid_t process_parent(pid_t pid)
{
    static const char field[] = "PPid:\t";
    char line[256];

    return find_line(pid, "status", field, line, sizeof line)
               ? parse_pid(line + strlen(field))
               : 0;
}

pid_t parse_pid(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    const char *rest = text + digits;
    long long number = strtoll(text, NULL, 10);

    if (digits == 0 || rest[strspn(rest, " \t\r\n")] || number > INT_MAX) {
        return 0;
    }
    return (pid_t)number;
}
