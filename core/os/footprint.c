/* SPDX-License-Identifier: Apache-2.0 */
#include "os/footprint.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/textfile.h"

int64_t aka_footprint_pss_kb(const char *proc)
{
    struct aka_textfile file;

    aka_textfile_read(&file, proc, "self/smaps_rollup");
    return aka_textfile_number(&file, "Pss:");
}

struct aka_footprint aka_footprint_own(const char *proc)
{
    struct aka_textfile file;

    aka_textfile_read(&file, proc, "self/status");
    return (struct aka_footprint){
        .anonymous_kb = aka_textfile_number(&file, "RssAnon:"),
        .released_kb = aka_max(aka_textfile_number(&file, "VmHWM:")
                                   - aka_textfile_number(&file, "VmRSS:"),
                               0),
    };
}

/* statm is cheaper than status. It starts with three counts of pages: mapped,
 * resident, and resident but not anonymous. */
int64_t aka_footprint_anonymous_kb(const char *proc, int32_t pid)
{
    struct aka_textfile file;
    char name[32];
    char *rest = file.text;
    int64_t pages[3];

    snprintf(name, sizeof name, "%d/statm", (int)pid);
    if (aka_textfile_read(&file, proc, name) != 0) {
        return -1;
    }
    for (size_t i = 0; i < AKA_COUNT_OF(pages); i++) {
        pages[i] = aka_clamp(strtoll(rest, &rest, 10), 0, INT32_MAX);
    }
    return aka_max(pages[1] - pages[2], 0) * (sysconf(_SC_PAGESIZE) / 1024);
}

/* The state follows the name, which may itself have a parenthesis in it. */
bool aka_footprint_is_running(const char *proc, int32_t pid)
{
    struct aka_textfile file;
    char name[32];
    const char *state;

    snprintf(name, sizeof name, "%d/stat", (int)pid);
    aka_textfile_read(&file, proc, name);
    state = strrchr(file.text, ')');
    return state
           && (strncmp(state, ") R", 3) == 0 || strncmp(state, ") D", 3) == 0);
}

int aka_footprint_open_peak(void)
{
    return open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC);
}

bool aka_footprint_reset_peak(int fd)
{
    return write(fd, "5", 1) == 1;
}
