/* SPDX-License-Identifier: Apache-2.0 */
/* The readers of /proc and of cgroups, on files recorded under Linux 6.1.
 *
 * In both recordings the machine has 1 GB, and the process has 100 MB of shared
 * memory in a cgroup whose parent is limited to 512 MB. In the v1 recording it
 * sees only its own cgroup, as in a container. */
#include "unit.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aka/memory/footprint.h"
#include "aka/memory/limits.h"

#define MB AKA_MB_IN_KB
#define V1 "/sys/fs/cgroup/memory"
#define SLICE "/sys/fs/cgroup/web.slice"

/* 512 MB, less an eighth, less what each recording shows in use. */
#define V1_BUDGET_KB (448 * MB - 102832)
#define V2_BUDGET_KB (448 * MB - 102856 + 238)

static char root[32];
static struct aka_limit_files files;

static FILE *create(const char *name)
{
    char path[PATH_MAX];
    FILE *file;

    snprintf(path, sizeof path, "%s%s", root, name);
    for (char *end = path; (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        mkdir(path, 0700);
    }
    file = fopen(path, "we");
    assert_non_null(file);
    return file;
}

static void put(const char *name, const char *text)
{
    FILE *file = create(name);

    fputs(text, file);
    fclose(file);
}

/* In a recording, each file follows a line of "@@ " and its path. */
static void unpack(const char *recording)
{
    FILE *in = fopen(recording, "re");
    FILE *out = create("/preamble");
    char line[1024];

    assert_non_null(in);
    while (fgets(line, sizeof line, in)) {
        if (strncmp(line, "@@ ", 3) == 0) {
            line[strcspn(line, "\n")] = '\0';
            fclose(out);
            out = create(line + 3);
        }
        else {
            fputs(line, out);
        }
    }
    fclose(out);
    fclose(in);
}

static void unpack_v1(void)
{
    unpack("tests/unit/recorded/cgroup-v1.txt");
}

static void unpack_v2(void)
{
    unpack("tests/unit/recorded/cgroup-v2.txt");
}

static struct aka_allowance allowed(struct aka_budget budget,
                                    int64_t resident_kb)
{
    struct aka_allowance allowance;

    aka_limits_find(&files, root);
    assert_true(aka_limits_read(&files, &budget, resident_kb, &allowance));
    return allowance;
}

static struct aka_allowance look(void)
{
    return allowed((struct aka_budget){0}, 0);
}

static int64_t all_kb(void)
{
    return allowed((struct aka_budget){AKA_BUDGET_PERCENT, 0, 100}, 0)
        .budget_kb;
}

static void assert_limits(int64_t total_kb, int64_t auto_kb)
{
    assert_null(look().unreadable);
    assert_int_equal(all_kb(), total_kb);
    assert_int_equal(look().budget_kb, auto_kb);
}

static int set_up(void **state)
{
    (void)state;
    strcpy(root, "/tmp/aka-tree-XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int type,
                        struct FTW *walk)
{
    (void)info;
    (void)type;
    (void)walk;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void v2_finds_the_parents_limit(void **state)
{
    (void)state;
    unpack_v2();
    assert_limits(512 * MB, V2_BUDGET_KB);
    assert_int_equal(allowed((struct aka_budget){0}, 50 * MB).budget_kb,
                     V2_BUDGET_KB + 50 * MB);
}

static void v1_finds_the_limit_of_a_hidden_parent(void **state)
{
    (void)state;
    unpack_v1();
    assert_limits(512 * MB, V1_BUDGET_KB);
    assert_int_equal(look().available_kb, V1_BUDGET_KB + 64 * MB);
}

static void file_cache_is_not_in_use(void **state)
{
    (void)state;
    unpack_v2();
    put(SLICE "/memory.current", "536870912\n");
    put(SLICE "/memory.stat",
        "file 524288000\nshmem 104857600\n"
        "inactive_file 314572800\nactive_file 104857600\n");
    assert_limits(512 * MB, 336 * MB);
    unpack_v1();
    put(V1 "/memory.usage_in_bytes", "536870912\n");
    put(V1 "/memory.stat",
        "inactive_file 1\nhierarchical_memory_limit 536870912\n"
        "total_inactive_file 314572800\ntotal_active_file 104857600\n");
    assert_limits(512 * MB, 336 * MB);
}

static void v1_counts_only_kernel_memory_that_cannot_be_reclaimed(void **state)
{
    (void)state;
    unpack_v1();
    put("/proc/meminfo", "MemTotal: 996616 kB\nMemAvailable: 789068 kB\n"
                         "SReclaimable: 307200 kB\n");
    put(V1 "/memory.stat", "hierarchical_memory_limit 536870912\n");
    put(V1 "/memory.usage_in_bytes", "524288000\n");
    put(V1 "/memory.kmem.usage_in_bytes", "209715200\n");
    assert_limits(512 * MB, 148 * MB);
    put(V1 "/memory.kmem.usage_in_bytes", "419430400\n");
    assert_limits(512 * MB, 248 * MB);
}

static void the_machines_load_leaves_the_reader_out(void **state)
{
    char path[PATH_MAX];
    struct aka_machine_load load;
    int fd;

    (void)state;
    put("/loadavg", "0.90 0.64 0.33 13/256 10215\n");
    snprintf(path, sizeof path, "%s/loadavg", root);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_true(aka_machine_load_read(fd, &load));
    assert_int_equal(load.runnable, 12);
    put("/loadavg", "");
    assert_false(aka_machine_load_read(fd, &load));
    close(fd);
}

static void the_tightest_limit_wins(void **state)
{
    (void)state;
    unpack_v2();
    put(SLICE "/httpd.service/memory.max", "max\n");
    put(SLICE "/httpd.service/memory.high", "268435456\n");
    put(SLICE "/httpd.service/memory.current", "0\n");
    assert_limits(256 * MB, 224 * MB);
    put(SLICE "/memory.current", "335544320\n");
    assert_limits(256 * MB, 128 * MB + 238);
    put("/proc/meminfo", "MemTotal: 819200 kB\nMemAvailable: 215040 kB\n");
    assert_limits(256 * MB, 110 * MB);
}

static void with_no_limit_the_machine_counts(void **state)
{
    (void)state;
    unpack_v2();
    put(SLICE "/memory.max", "max\n");
    assert_limits(996616, 798148 - 996616 / 8);
    unpack_v1();
    put(V1 "/memory.stat", "hierarchical_memory_limit 9223372036854771712\n");
    assert_limits(996616, 789068 - 996616 / 8);
    put("/proc/self/mountinfo", "");
    assert_limits(996616, 789068 - 996616 / 8);
}

static void a_cgroup_namespace_has_its_limit_at_the_top(void **state)
{
    (void)state;
    unpack_v2();
    put("/proc/self/cgroup", "0::/\n");
    put("/sys/fs/cgroup/memory.max", "134217728\n");
    put("/sys/fs/cgroup/memory.current", "0\n");
    assert_limits(128 * MB, 112 * MB);
}

static void mounts_are_matched_by_whole_names(void **state)
{
    (void)state;
    unpack_v1();
    put("/proc/self/cgroup", "3:memoryx:/\n2:cpu,memory:/a\\x2db c/web\n");
    put("/proc/self/mountinfo",
        "8 4 0:2 /a\\134x2db\\040c/web " V1
        " rw shared:9 - cgroup x rw,cpu,memory\n"
        "9 4 0:2 /a\\134x2db\\040c/we /other rw - cgroup x rw,cpu,memory\n"
        "cut short - cgroup\n\n");
    assert_limits(512 * MB, V1_BUDGET_KB);
}

static void what_cannot_be_read_is_named_and_left_out(void **state)
{
    (void)state;
    assert_string_equal(look().unreadable, "/proc/meminfo");
    assert_int_equal(look().budget_kb, AKA_MEMORY_MAX_KB);
    unpack_v2();
    put("/proc/meminfo", "MemTotal: 996616 kB\n");
    assert_string_equal(look().unreadable, "/proc/meminfo");
    assert_int_equal(look().budget_kb, V2_BUDGET_KB);
    unpack_v2();
    put(SLICE "/memory.current", "");
    assert_string_equal(look().unreadable, "memory.current");
    put(SLICE "/memory.max", "-5\n");
    assert_string_equal(look().unreadable, "memory.max");
    assert_int_equal(all_kb(), 996616);
}

static void a_size_and_off_need_no_file(void **state)
{
    struct aka_allowance size =
        allowed((struct aka_budget){AKA_BUDGET_BYTES, 1 << 30, 0}, 0);

    (void)state;
    assert_int_equal(size.budget_kb, 1024 * MB);
    assert_null(size.unreadable);
    unpack_v2();
    assert_int_equal(
        allowed((struct aka_budget){AKA_BUDGET_OFF, 0, 0}, 0).budget_kb,
        AKA_MEMORY_MAX_KB);
}

static void without_meminfo_the_nodes_are_summed(void **state)
{
    static const char node[] =
        "Node 0 MemTotal:  409600 kB\n"
        "Node 0 MemFree:  102400 kB\nNode 0 Active(anon):  9999 kB\n"
        "Node 0 Active(file):  51200 kB\nNode 0 Inactive(file):  40960 kB\n"
        "Node 0 SReclaimable:  10240 kB\n";

    (void)state;
    put("/sys/devices/system/node/node0/meminfo", node);
    put("/sys/devices/system/node/node1/meminfo", node);
    assert_limits(800 * MB, 300 * MB);
}

static void the_cache_of_zfs_is_available_above_its_floor(void **state)
{
    (void)state;
    put("/proc/meminfo", "MemTotal: 819200 kB\nMemAvailable: 307200 kB\n");
    put("/proc/spl/kstat/zfs/arcstats",
        "9 1 0x01 147 39984 1 2\nname                            type data\n"
        "c_min                           4    33554432\n"
        "c_max                           4    999999999\n"
        "size                            4    348127232\n"
        "compressed_size                 4    1\n");
    assert_limits(800 * MB, 500 * MB);
    put("/proc/spl/kstat/zfs/arcstats", "\nc_min 4 33554432\nsize 4 4096\n");
    assert_limits(800 * MB, 200 * MB);
}

static void a_quota_limits_the_cpus(void **state)
{
    uint32_t cpus = look().cpus;

    (void)state;
    unpack_v2();
    put(SLICE "/httpd.service/cpu.max", "max 100000\n");
    assert_int_equal(look().cpus, cpus);
    put(SLICE "/cpu.max", "50000 100000\n");
    assert_int_equal(look().cpus, 1);
    put("/proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/web\n");
    put("/proc/self/mountinfo",
        "8 4 0:2 / /cpu rw - cgroup x rw,cpu,cpuacct\n");
    put("/cpu/web/cpu.cfs_period_us", "100000\n");
    put("/cpu/web/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(look().cpus, cpus);
    put("/cpu/web/cpu.cfs_quota_us", "100000\n");
    assert_int_equal(look().cpus, 1);
    put("/cpu/web/cpu.cfs_quota_us", "100001\n");
    assert_int_equal(look().cpus, aka_min(cpus, 2));
}

static void swap_counts_toward_a_child(void **state)
{
    struct aka_footprint footprint;
    char path[PATH_MAX];
    int64_t sharing_kb;
    int fd;

    (void)state;
    put("/status",
        "Name:\tState: R\nState:\tS (sleeping)\nVmHWM:\t 90000 kB\n"
        "VmRSS:\t 20000 kB\nRssAnon:\t 9000 kB\nVmSwap:\t 50000 kB\n");
    snprintf(path, sizeof path, "%s/status", root);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    assert_true(aka_footprint_read(fd, &footprint));
    close(fd);
    assert_int_equal(footprint.private_kb, 59000);
    assert_int_equal(footprint.released_kb, 20000);
    assert_false(footprint.wants_cpu);
    assert_false(aka_footprint_read(-1, &footprint));

    assert_false(aka_footprint_read_sharing(root, &sharing_kb));
    put("/self/smaps_rollup", "Pss: 8000 kB\nAnonymous: 9000 kB\n"
                              "Swap: 50000 kB\nSwapPss: 49500 kB\n");
    assert_true(aka_footprint_read_sharing(root, &sharing_kb));
    assert_int_equal(sharing_kb, -1500);
}

static void a_real_process_is_followed_through_one_descriptor(void **state)
{
    const size_t bytes = 32 * MB * 1024;
    int fd = aka_footprint_open();
    char *block =
        mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct aka_footprint before;
    struct aka_footprint after;

    (void)state;
    assert_true(aka_footprint_read(fd, &before));
    assert_true(before.wants_cpu);
    memset(block, 1, bytes);
    assert_true(aka_footprint_read(fd, &after));
    assert_true(after.private_kb > before.private_kb + 24 * MB);
    munmap(block, bytes);
    assert_true(aka_footprint_read(fd, &after));
    assert_true(after.released_kb > 24 * MB);
    close(fd);
}

#define IN_TREE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_TREE(v2_finds_the_parents_limit),
        IN_TREE(v1_finds_the_limit_of_a_hidden_parent),
        IN_TREE(file_cache_is_not_in_use),
        IN_TREE(v1_counts_only_kernel_memory_that_cannot_be_reclaimed),
        IN_TREE(the_machines_load_leaves_the_reader_out),
        IN_TREE(the_tightest_limit_wins),
        IN_TREE(with_no_limit_the_machine_counts),
        IN_TREE(a_cgroup_namespace_has_its_limit_at_the_top),
        IN_TREE(mounts_are_matched_by_whole_names),
        IN_TREE(what_cannot_be_read_is_named_and_left_out),
        IN_TREE(a_size_and_off_need_no_file),
        IN_TREE(without_meminfo_the_nodes_are_summed),
        IN_TREE(the_cache_of_zfs_is_available_above_its_floor),
        IN_TREE(a_quota_limits_the_cpus),
        IN_TREE(swap_counts_toward_a_child),
        IN_TREE(a_real_process_is_followed_through_one_descriptor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
