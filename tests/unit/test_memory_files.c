/* SPDX-License-Identifier: Apache-2.0 */
/* The readers of /proc and of cgroups, on files recorded under Linux 6.1.
 *
 * In both recordings the machine has 1 GB, and the process has 100 MB of shared
 * memory in a cgroup whose parent is limited to 512 MB. In the v1 recording it
 * sees only its own cgroup, as in a container. */
#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/footprint.h"
#include "os/memory_limits.h"
#include "policy/memory.h"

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

static struct aka_limits look(void)
{
    aka_limits_find(&files, root);
    return aka_limits_read(&files, 0);
}

static void assert_limits(int64_t total_kb, int64_t auto_kb)
{
    struct aka_limits limits = look();

    assert_null(limits.unreadable);
    assert_int_equal(limits.total_kb, total_kb);
    assert_int_equal(limits.auto_kb, auto_kb);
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
    assert_int_equal(aka_limits_read(&files, 50 * MB).auto_kb,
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
    assert_int_equal(look().auto_kb, AKA_MEMORY_MAX_KB);
    unpack_v2();
    put("/proc/meminfo", "MemTotal: 996616 kB\n");
    assert_string_equal(look().unreadable, "/proc/meminfo");
    assert_int_equal(look().auto_kb, V2_BUDGET_KB);
    unpack_v2();
    put(SLICE "/memory.current", "");
    assert_string_equal(look().unreadable, "memory.current");
    put(SLICE "/memory.max", "-5\n");
    assert_string_equal(look().unreadable, "memory.max");
    assert_int_equal(look().total_kb, 996616);
}

static void sizes_of_processes_are_read(void **state)
{
    (void)state;
    unpack_v1();
    unpack_v2();
    look();
    assert_int_equal(aka_footprint_pss_kb(files.proc), 531);
    assert_int_equal(aka_footprint_own(files.proc).anonymous_kb, 4);
    assert_int_equal(aka_footprint_anonymous_kb(files.proc, 1),
                     14 * sysconf(_SC_PAGESIZE) / 1024);
    assert_int_equal(aka_footprint_anonymous_kb(files.proc, 2), -1);
}

static void a_sleeping_process_is_told_from_a_running_one(void **state)
{
    (void)state;
    put("/proc/7/stat", "7 (a) R b) S 1 7 7 0\n");
    look();
    assert_false(aka_footprint_is_running(files.proc, 7));
    assert_false(aka_footprint_is_running(files.proc, 8));
    assert_true(aka_footprint_is_running("/proc", getpid()));
}

static void the_real_peak_is_seen_and_can_be_reset(void **state)
{
    const size_t bytes = 32 * MB * 1024;
    int fd = aka_footprint_open_peak();
    char *block =
        mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    (void)state;
    assert_true(aka_footprint_reset_peak(fd));
    memset(block, 1, bytes);
    munmap(block, bytes);
    assert_true(aka_footprint_own("/proc").released_kb > 24 * MB);
    assert_true(aka_footprint_reset_peak(fd));
    assert_in_range(aka_footprint_own("/proc").released_kb, 0, 8 * MB);
    close(fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(v2_finds_the_parents_limit, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(v1_finds_the_limit_of_a_hidden_parent,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(file_cache_is_not_in_use, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_tightest_limit_wins, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(with_no_limit_the_machine_counts,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_cgroup_namespace_has_its_limit_at_the_top, set_up, tear_down),
        cmocka_unit_test_setup_teardown(mounts_are_matched_by_whole_names,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            what_cannot_be_read_is_named_and_left_out, set_up, tear_down),
        cmocka_unit_test_setup_teardown(sizes_of_processes_are_read, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_real_peak_is_seen_and_can_be_reset,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_sleeping_process_is_told_from_a_running_one, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
