/* SPDX-License-Identifier: Apache-2.0 */
#include "os/memory_limits.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/textfile.h"
#include "policy/memory.h"

static bool lists_memory(const char *list)
{
    for (; list; list = strchr(list, ',')) {
        list += *list == ',';
        if (strcspn(list, ",") == strlen("memory")
            && strncmp(list, "memory", strlen("memory")) == 0) {
            return true;
        }
    }
    return false;
}

/* Lines of /proc/self/cgroup are ID:CONTROLLERS:PATH. Where both versions are
 * mounted, v2 has only the controllers that v1 does not. */
static void find_own_path(struct aka_limit_files *files, char *path)
{
    struct aka_textfile file;
    char *rest = file.text;

    aka_textfile_read(&file, files->proc, "self/cgroup");
    while (rest && !files->is_v1) {
        char *line = strsep(&rest, "\n");
        const char *id = strsep(&line, ":");
        const char *controllers = strsep(&line, ":");

        files->is_v1 = line && lists_memory(controllers);
        if (files->is_v1 || (line && strcmp(id, "0") == 0)) {
            snprintf(path, PATH_MAX, "%s", line);
        }
    }
}

/* mountinfo writes a space or a backslash as a backslash and an octal code. */
static void unescape(char *text)
{
    const char *in = text;

    for (; *in; text++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *text =
                (char)((in[1] - '0') * 64 + (in[2] - '0') * 8 + in[3] - '0');
            in += 4;
        }
        else {
            *text = *in++;
        }
    }
    *text = '\0';
}

/* Takes the rest of a line, whose fields are separated by spaces. */
static char *field(char **rest, int skip)
{
    for (; skip > 0; skip--) {
        strsep(rest, " \n");
    }
    return strsep(rest, " \n");
}

/* What follows `top` in `path`, or NULL if `path` is not at or under it. */
static const char *below(const char *path, const char *top)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);

    if (strncmp(path, top, length) != 0
        || (path[length] != '/' && path[length] != '\0')) {
        return NULL;
    }
    return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* A container's mount may show only the part of the tree that is its own. */
static void consider_mount(struct aka_limit_files *files, const char *root,
                           const char *path, char *line)
{
    char *kind = strstr(line, " - ");
    const char *type = field(&kind, 2);
    const char *options = field(&kind, 1);
    char *top = field(&line, 3);
    char *mount_point = field(&line, 0);

    if (!options || !mount_point
        || strcmp(type, files->is_v1 ? "cgroup" : "cgroup2") != 0
        || (files->is_v1 && !lists_memory(options))) {
        return;
    }
    unescape(top);
    unescape(mount_point);
    path = below(path, top);
    if (path && strlen(root) + strlen(mount_point) + strlen(path) < PATH_MAX) {
        snprintf(files->cgroup, PATH_MAX, "%s%s%s", root, mount_point, path);
        files->mount_length = strlen(root) + strlen(mount_point);
    }
}

void aka_limits_find(struct aka_limit_files *files, const char *root)
{
    char path[PATH_MAX];
    char *line = NULL;
    size_t size = 0;
    FILE *mounts;

    memset(files, 0, sizeof *files);
    snprintf(files->proc, sizeof files->proc, "%s/proc", root);
    snprintf(path, sizeof path, "%s/proc/self/mountinfo", root);
    mounts = fopen(path, "re");
    if (!mounts) {
        return;
    }
    path[0] = '\0';
    find_own_path(files, path);
    /* The last match counts, since a later mount may cover an earlier one. */
    while (path[0] && getline(&line, &size, mounts) > 0) {
        consider_mount(files, root, path, line);
    }
    free(line);
    fclose(mounts);
}

static void add_limit(struct aka_limits *limits, int64_t total_kb,
                      int64_t available_kb)
{
    limits->total_kb = aka_min(limits->total_kb, total_kb);
    limits->available_kb = aka_min(limits->available_kb, available_kb);
    limits->auto_kb =
        aka_min(limits->auto_kb, aka_memory_auto_kb(total_kb, available_kb,
                                                    limits->children_kb));
}

static void add_machine(struct aka_limits *limits, const char *proc)
{
    struct aka_textfile file;
    int error = aka_textfile_read(&file, proc, "meminfo");
    int64_t total_kb = aka_textfile_number(&file, "MemTotal:");
    int64_t available_kb = aka_textfile_number(&file, "MemAvailable:");

    limits->is_void = error == EMFILE || error == ENFILE;
    if (total_kb <= 0 || available_kb < 0) {
        limits->unreadable = "/proc/meminfo";
        return;
    }
    limits->machine_kb = aka_min(total_kb, AKA_MEMORY_MAX_KB);
    add_limit(limits, total_kb, available_kb);
}

/* A cgroup without the file has no such limit. */
static int64_t read_limit_kb(struct aka_limits *limits, const char *directory,
                             const char *name, const char *key)
{
    struct aka_textfile file;
    int error = aka_textfile_read(&file, directory, name);
    int64_t bytes = aka_textfile_number(&file, key);

    if (bytes >= 0) {
        return bytes / 1024;
    }
    if (error != ENOENT && strcmp(file.text, "max\n") != 0) {
        limits->unreadable = name;
    }
    return AKA_MEMORY_MAX_KB;
}

/* v1 tells the least of the parents' limits too, which a container cannot see
 * otherwise. Above v2's memory.high, the kernel all but stops a process. */
static int64_t cgroup_limit_kb(struct aka_limits *limits, const char *directory,
                               bool is_v1)
{
    if (is_v1) {
        return read_limit_kb(limits, directory, "memory.stat",
                             "hierarchical_memory_limit");
    }
    return aka_min(read_limit_kb(limits, directory, "memory.max", ""),
                   read_limit_kb(limits, directory, "memory.high", ""));
}

/* Shared memory counts as cache too, but it is on neither list of files. */
static int64_t droppable_kb(const char *directory, bool is_v1)
{
    static const char *const keys[][3] = {
        {"active_file", "inactive_file", "slab_reclaimable"},
        {"total_active_file", "total_inactive_file"},
    };
    struct aka_textfile file;
    int64_t sum_kb = 0;

    aka_textfile_read(&file, directory, "memory.stat");
    for (size_t i = 0; i < AKA_COUNT_OF(*keys) && keys[is_v1][i]; i++) {
        sum_kb += aka_max(aka_textfile_number(&file, keys[is_v1][i]), 0) / 1024;
    }
    return sum_kb;
}

static void add_cgroup(struct aka_limits *limits, const char *directory,
                       bool is_v1)
{
    const char *usage = is_v1 ? "memory.usage_in_bytes" : "memory.current";
    int64_t total_kb = cgroup_limit_kb(limits, directory, is_v1);
    struct aka_textfile file;
    int64_t bytes;

    if (total_kb >= limits->machine_kb) {
        return;
    }
    aka_textfile_read(&file, directory, usage);
    bytes = aka_textfile_number(&file, "");
    if (bytes < 0) {
        limits->unreadable = usage;
        return;
    }
    add_limit(limits, total_kb,
              total_kb
                  - aka_max(bytes / 1024 - droppable_kb(directory, is_v1), 0));
}

struct aka_limits aka_limits_read(const struct aka_limit_files *files,
                                  int64_t children_kb)
{
    struct aka_limits limits = {
        .machine_kb = AKA_MEMORY_MAX_KB,
        .total_kb = AKA_MEMORY_MAX_KB,
        .available_kb = AKA_MEMORY_MAX_KB,
        .auto_kb = AKA_MEMORY_MAX_KB,
        .children_kb = children_kb,
    };
    char directory[PATH_MAX];
    char *end = stpcpy(directory, files->cgroup);

    add_machine(&limits, files->proc);
    while (end && end > directory && end >= directory + files->mount_length) {
        *end = '\0';
        add_cgroup(&limits, directory, files->is_v1);
        end = strrchr(directory, '/');
    }
    return limits;
}
