/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/memory/footprint.h"

#include <fcntl.h>
#include <string.h>

#include "aka/memory/limits.h"
#include "memory/textfile.h"

int aka_footprint_open(void)
{
    return open("/proc/self/status", O_RDONLY | O_CLOEXEC);
}

static int64_t size_kb(const struct aka_textfile *file, const char *key)
{
    return aka_clamp(aka_textfile_number(file, key), 0, AKA_MEMORY_MAX_KB / 2);
}

bool aka_footprint_read(int fd, struct aka_footprint *footprint)
{
    struct aka_textfile file;

    aka_textfile_reread(&file, fd);
    footprint->swap_kb = size_kb(&file, "VmSwap:");
    footprint->private_kb = size_kb(&file, "RssAnon:") + footprint->swap_kb;
    footprint->peak_kb = size_kb(&file, "VmHWM:");
    footprint->released_kb = aka_max(
        footprint->peak_kb - size_kb(&file, "VmRSS:") - footprint->swap_kb, 0);
    footprint->wants_cpu = strstr(file.text, "\nState:\tR") != NULL;
    return footprint->private_kb > 0;
}

bool aka_footprint_read_sharing(const char *proc, int64_t *sharing_kb)
{
    struct aka_textfile file;

    aka_textfile_read(&file, proc, "self/smaps_rollup");
    *sharing_kb = size_kb(&file, "Pss:") + size_kb(&file, "SwapPss:")
                  - size_kb(&file, "Anonymous:") - size_kb(&file, "Swap:");
    return size_kb(&file, "Pss:") > 0;
}
