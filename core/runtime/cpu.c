/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/cpu.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "state/layout.h"

#define PERIOD_US (500 * AKA_MS)

/* Two looks by httpd's parent still make a pair. */
#define PAIR_MAX_US (15 * AKA_SECOND)

/* The second number of a file's only line, times 100 if it has hundredths. */
static int64_t second_number(const char *path)
{
    FILE *file = fopen(path, "re");
    char line[96];
    char *rest = NULL;
    int64_t number;

    if (file) {
        rest = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
        fclose(file);
    }
    if (!rest) {
        return -1;
    }
    number = aka_min(strtoll(rest, &rest, 10), INT64_MAX / 128);
    return *rest == '.' ? number * 100 + strtol(rest + 1, NULL, 10) : number;
}

static aka_us runnable_us(int32_t pid)
{
    char path[320];
    const struct dirent *entry;
    aka_us sum_us = -1;
    DIR *threads;

    snprintf(path, sizeof path, "/proc/%" PRId32 "/task", pid);
    threads = opendir(path);
    if (!threads) {
        return -1;
    }
    while ((entry = readdir(threads))) {
        int64_t runnable_ns;

        snprintf(path, sizeof path, "/proc/%" PRId32 "/task/%s/schedstat", pid,
                 entry->d_name);
        runnable_ns = entry->d_name[0] == '.' ? -1 : second_number(path);
        if (runnable_ns >= 0) {
            sum_us = aka_max(sum_us, 0) + runnable_ns / 1000;
        }
    }
    closedir(threads);
    return sum_us;
}

struct aka_cpu_reading aka_cpu_read(int32_t pid, aka_us now_us)
{
    int64_t cpus = aka_max(sysconf(_SC_NPROCESSORS_ONLN), 1);

    return (struct aka_cpu_reading){
        .pid = pid,
        .read_us = now_us,
        .runnable_us = runnable_us(pid),
        .idle_us = second_number("/proc/uptime") * 10 * AKA_MS / cpus,
    };
}

/* Counts the workers of a process that are serving, or with 0, of all. `chosen`
 * receives the process of the one that comes at `place`. */
static int64_t count_serving(const struct aka_state *state, int32_t pid,
                             int64_t place, int32_t *chosen)
{
    int64_t count = 0;

    for (uint32_t g = 0; g < state->shape.groups; g++) {
        struct aka_group group = aka_group_at(state, g);

        for (uint32_t i = 0, used = aka_group_used(&group); i < used; i++) {
            const struct aka_record *record = &group.records[i];
            int32_t owner = aka_claim_pid(AKA_LOAD(&record->claim));

            if (owner > 0 && (pid == 0 || owner == pid)
                && AKA_LOAD(&record->state) == AKA_WORKER_SERVING) {
                *chosen = count <= place ? owner : *chosen;
                count =
                    aka_min(count + AKA_LOAD(&record->threads), AKA_CENSUS_MAX);
            }
        }
    }
    return count;
}

int32_t aka_cpu_pick(const struct aka_state *state, aka_us now_us)
{
    int32_t chosen = 0;
    int64_t count = count_serving(state, 0, -1, &chosen);

    if (count > 0) {
        count_serving(state, 0, now_us % count, &chosen);
    }
    return chosen;
}

struct aka_cpu_use aka_cpu_since(const struct aka_state *state,
                                 const struct aka_cpu_reading *before,
                                 aka_us now_us)
{
    aka_us elapsed_us = aka_since(before->read_us, now_us);
    struct aka_cpu_use use = {0};
    struct aka_cpu_reading after;
    int32_t unused = 0;

    if (before->pid <= 0 || elapsed_us > PAIR_MAX_US) {
        return use;
    }
    after = aka_cpu_read(before->pid, now_us);
    if (before->runnable_us >= 0 && after.runnable_us >= before->runnable_us) {
        use.worker_us =
            elapsed_us
            * aka_max(count_serving(state, before->pid, -1, &unused), 1);
        use.runnable_us =
            aka_min(after.runnable_us - before->runnable_us, use.worker_us);
    }
    if (before->idle_us >= 0 && after.idle_us >= before->idle_us) {
        use.machine_us = elapsed_us;
        use.busy_us =
            aka_max(elapsed_us - (after.idle_us - before->idle_us), 0);
    }
    return use;
}

bool aka_cpu_is_due(const struct aka_state *state, aka_us now_us)
{
    return aka_history_is_short(state, now_us)
           && aka_elect(&state->header->history.cpu_due_us, PERIOD_US, now_us);
}

void aka_cpu_record(const struct aka_state *state, aka_us now_us)
{
    struct aka_history *history = &state->header->history;
    struct aka_cpu_reading reading = {
        AKA_LOAD(&history->cpu_pid), AKA_LOAD(&history->cpu_read_us),
        AKA_LOAD(&history->cpu_runnable_us), AKA_LOAD(&history->cpu_idle_us)};

    aka_history_record(
        state,
        &(struct aka_look){.cpu = aka_cpu_since(state, &reading, now_us)},
        now_us);
    reading = aka_cpu_read(aka_cpu_pick(state, now_us), now_us);
    AKA_STORE(&history->cpu_pid, reading.pid);
    AKA_STORE(&history->cpu_read_us, reading.read_us);
    AKA_STORE(&history->cpu_runnable_us, reading.runnable_us);
    AKA_STORE(&history->cpu_idle_us, reading.idle_us);
}
