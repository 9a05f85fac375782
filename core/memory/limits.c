/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/memory/limits.h"

#include <errno.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memory/cgroup.h"
#include "memory/textfile.h"

struct limits {
    int64_t machine_kb;
    int64_t total_kb;     /* the smallest limit */
    int64_t available_kb; /* the least that any of them leaves */
    int64_t auto_kb;      /* the smallest budget that any of them allows */
    int64_t resident_kb;
    int64_t slab_kb; /* of the kernel's, that the machine can reclaim */
    const char *unreadable;
};

void aka_limits_find(struct aka_limit_files *files, const char *root)
{
    files->root = root;
    aka_cgroup_find(&files->memory, root, "memory");
    aka_cgroup_find(&files->cpu, root, "cpu");
}

/* A reserve of an eighth suits a small machine. A large one often runs well
 * with far less than that available, and must not be throttled for it. Nor must
 * small children where a neighbour has taken the reserve, so they may have half
 * of the rest. */
static void add_limit(struct limits *limits, int64_t total_kb,
                      int64_t available_kb)
{
    int64_t reserve_kb =
        aka_min(total_kb / 8, 128 * AKA_MB_IN_KB + total_kb / 64);
    int64_t most_kb =
        aka_clamp(limits->resident_kb + available_kb, 0, total_kb);

    limits->total_kb = aka_min(limits->total_kb, total_kb);
    limits->available_kb = aka_min(limits->available_kb, available_kb);
    limits->auto_kb =
        aka_min(limits->auto_kb, aka_max(most_kb - reserve_kb, most_kb / 2));
}

/* The number after `key`, wherever in a line that is, or 0. */
static int64_t number_after(const struct aka_textfile *file, const char *key)
{
    const char *found = strstr(file->text, key);

    return found ? aka_clamp(strtoll(found + strlen(key), NULL, 10), 0,
                             INT64_MAX / 1024)
                 : 0;
}

/* ZFS gives its cache back down to c_min, but the kernel does not count it. The
 * 4 is the type of the value. */
static int64_t zfs_cache_kb(const char *root)
{
    struct aka_textfile file;
    int64_t bytes[2] = {0};
    const char *const keys[] = {"\nsize ", "\nc_min "};

    aka_textfile_read(&file, root, "proc/spl/kstat/zfs/arcstats");
    for (size_t i = 0; i < AKA_COUNT_OF(keys); i++) {
        const char *line = strstr(file.text, keys[i]);
        const char *type = line ? strstr(line, " 4 ") : NULL;

        if (!type) {
            return 0;
        }
        bytes[i] = aka_max(strtoll(type + 2, NULL, 10), 0);
    }
    return aka_max(bytes[0] - bytes[1], 0) / 1024;
}

/* systemd's ProcSubset=pid hides /proc/meminfo, but not what it is made of. */
static void sum_nodes(const char *root, int64_t *total_kb,
                      int64_t *available_kb)
{
    char pattern[PATH_MAX];
    struct aka_textfile file;
    glob_t nodes;

    *total_kb = *available_kb = 0;
    snprintf(pattern, sizeof pattern, "%s/sys/devices/system/node/node[0-9]*",
             root);
    if (glob(pattern, GLOB_NOSORT, NULL, &nodes) != 0) {
        return;
    }
    for (size_t i = 0; i < nodes.gl_pathc; i++) {
        aka_textfile_read(&file, nodes.gl_pathv[i], "meminfo");
        *total_kb += number_after(&file, " MemTotal:");
        *available_kb += number_after(&file, " MemFree:")
                         + number_after(&file, " Active(file):")
                         + number_after(&file, " Inactive(file):")
                         + number_after(&file, " SReclaimable:");
    }
    globfree(&nodes);
}

static bool add_machine(struct limits *limits, const char *root)
{
    struct aka_textfile file;
    int error = aka_textfile_read(&file, root, "proc/meminfo");
    int64_t total_kb = aka_textfile_number(&file, "MemTotal:");
    int64_t available_kb = aka_textfile_number(&file, "MemAvailable:");

    limits->slab_kb = aka_max(aka_textfile_number(&file, "SReclaimable:"), 0);
    if (total_kb <= 0 || available_kb < 0) {
        sum_nodes(root, &total_kb, &available_kb);
    }
    if (total_kb > 0) {
        limits->machine_kb = aka_min(total_kb, AKA_MEMORY_MAX_KB);
        add_limit(limits, limits->machine_kb,
                  aka_min(available_kb, total_kb) + zfs_cache_kb(root));
    }
    else {
        limits->unreadable = "/proc/meminfo";
    }
    return error != EMFILE && error != ENFILE;
}

/* A cgroup without the file has no such limit. */
static int64_t read_limit_kb(struct limits *limits, const char *directory,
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
static int64_t cgroup_limit_kb(struct limits *limits, const char *directory,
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

/* v1's usage includes the kernel's caches of directories and inodes, but it
 * does not tell those from the rest of the kernel's memory. */
static int64_t v1_slab_kb(const struct limits *limits, const char *directory)
{
    struct aka_textfile file;

    aka_textfile_read(&file, directory, "memory.kmem.usage_in_bytes");
    return aka_clamp(aka_textfile_number(&file, "") / 1024, 0, limits->slab_kb);
}

static void add_cgroup(struct limits *limits, const char *directory, bool is_v1)
{
    const char *usage = is_v1 ? "memory.usage_in_bytes" : "memory.current";
    int64_t total_kb = cgroup_limit_kb(limits, directory, is_v1);
    struct aka_textfile file;
    int64_t bytes;
    int64_t used_kb;

    if (total_kb >= limits->machine_kb) {
        return;
    }
    aka_textfile_read(&file, directory, usage);
    bytes = aka_textfile_number(&file, "");
    if (bytes < 0) {
        limits->unreadable = usage;
        return;
    }
    used_kb = bytes / 1024 - droppable_kb(directory, is_v1)
              - (is_v1 ? v1_slab_kb(limits, directory) : 0);
    add_limit(limits, total_kb, total_kb - aka_max(used_kb, 0));
}

/* v2's file has the quota and then the period. */
static int64_t quota_cpus(const struct aka_cgroup *cgroup)
{
    struct aka_textfile file;
    int64_t quota_us;
    int64_t period_us;

    aka_textfile_read(&file, cgroup->path,
                      cgroup->is_v1 ? "cpu.cfs_quota_us" : "cpu.max");
    quota_us = aka_textfile_number(&file, "");
    if (quota_us <= 0) {
        return INT32_MAX;
    }
    if (cgroup->is_v1) {
        aka_textfile_read(&file, cgroup->path, "cpu.cfs_period_us");
    }
    period_us = number_after(&file, cgroup->is_v1 ? "" : " ");
    return period_us > 0 ? (quota_us - 1) / period_us + 1 : INT32_MAX;
}

static uint32_t count_cpus(struct aka_cgroup cgroup)
{
    cpu_set_t set;
    int64_t cpus = sched_getaffinity(0, sizeof set, &set) == 0
                       ? CPU_COUNT(&set)
                       : sysconf(_SC_NPROCESSORS_ONLN);

    for (; cgroup.path[0]; aka_cgroup_ascend(&cgroup)) {
        cpus = aka_min(cpus, quota_cpus(&cgroup));
    }
    return (uint32_t)aka_max(cpus, 1);
}

static int64_t budget_kb(const struct aka_budget *budget,
                         const struct limits *limits)
{
    if (budget->kind == AKA_BUDGET_BYTES) {
        return aka_min((int64_t)(budget->bytes / 1024), AKA_MEMORY_MAX_KB - 1);
    }
    if (budget->kind == AKA_BUDGET_PERCENT
        && limits->total_kb < AKA_MEMORY_MAX_KB) {
        return (int64_t)((double)limits->total_kb * budget->percent / 100);
    }
    return limits->auto_kb;
}

bool aka_limits_read(const struct aka_limit_files *files,
                     const struct aka_budget *budget, int64_t resident_kb,
                     struct aka_allowance *allowance)
{
    struct limits limits = {
        .machine_kb = AKA_MEMORY_MAX_KB,
        .total_kb = AKA_MEMORY_MAX_KB,
        .available_kb = AKA_MEMORY_MAX_KB,
        .auto_kb = AKA_MEMORY_MAX_KB,
        .resident_kb = resident_kb,
    };

    if (budget->kind != AKA_BUDGET_OFF) {
        if (!add_machine(&limits, files->root)) {
            return false;
        }
        for (struct aka_cgroup cgroup = files->memory; cgroup.path[0];
             aka_cgroup_ascend(&cgroup)) {
            add_cgroup(&limits, cgroup.path, cgroup.is_v1);
        }
    }
    *allowance = (struct aka_allowance){
        .budget_kb = budget_kb(budget, &limits),
        .available_kb = limits.available_kb,
        .cpus = count_cpus(files->cpu),
        .unreadable =
            budget->kind == AKA_BUDGET_BYTES ? NULL : limits.unreadable,
    };
    return true;
}

/* The fourth field is RUNNABLE/ALL, as they are now. */
bool aka_machine_load_read(int fd, struct aka_machine_load *load)
{
    static long cpus;
    struct aka_textfile file;
    const char *field;

    aka_textfile_reread(&file, fd);
    field = strchr(file.text, '/');
    while (field && field > file.text && aka_is_digit(field[-1])) {
        field--;
    }
    cpus = cpus > 0 ? cpus : sysconf(_SC_NPROCESSORS_ONLN);
    *load = (struct aka_machine_load){
        (uint32_t)aka_clamp(field ? strtoll(field, NULL, 10) - 1 : 0, 0,
                            INT32_MAX),
        (uint32_t)aka_max(cpus, 1)};
    return field != NULL;
}
