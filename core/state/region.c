/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/state/region.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aka/os/clock.h"

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

/* Clear of the low numbers that shells and socket activation assign. */
#define LOWEST_FD 64

static int open_memfd(void)
{
    int fd = memfd_create(AKA_REGION_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    int moved = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_FD);

    if (moved < 0) {
        return fd;
    }
    close(fd);
    return moved;
}

static int reopen_for_reading(int fd)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* A file that shrank would crash every process that maps it. Only the mapping
 * is to be writable, so the descriptor is swapped for one that reads, and the
 * mode keeps other users from reopening that through /proc. A server that is
 * not started by root shares its user with its scripts, who could change the
 * mode, so there the file is sealed against writes as well (from Linux 5.1). */
static bool seal(int fd)
{
    int reader = reopen_for_reading(fd);
    bool is_sealed;

    if (geteuid() != 0 || reader < 0) {
        (void)fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    }
    is_sealed =
        fchmod(fd, S_IRUSR) == 0
        && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
               == 0
        && (reader < 0 || dup3(reader, fd, O_CLOEXEC) == fd);
    if (reader >= 0) {
        close(reader);
    }
    return is_sealed;
}

static bool map(struct aka_region *region)
{
    void *memory;

    if (region->fd < 0 || ftruncate(region->fd, (off_t)region->bytes) != 0) {
        return false;
    }
    memory = mmap(NULL, region->bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                  region->fd, 0);
    region->memory = memory == MAP_FAILED ? NULL : memory;
    return region->memory != NULL;
}

int aka_region_create(struct aka_region *region, struct aka_state *state,
                      struct aka_shape shape)
{
    *region = (struct aka_region){.bytes = aka_state_bytes(shape), .fd = -1};
    if (region->bytes == 0) {
        return EFBIG;
    }
    region->fd = open_memfd();
    if (!map(region) || !seal(region->fd)) {
        int error = errno;

        aka_region_destroy(region);
        return error;
    }
    aka_state_init(state, region->memory, shape, aka_now_us());
    return 0;
}

void aka_region_destroy(struct aka_region *region)
{
    if (region->memory) {
        munmap(region->memory, region->bytes);
    }
    if (region->bytes > 0 && region->fd >= 0) {
        close(region->fd);
    }
    *region = (struct aka_region){.fd = -1};
}
