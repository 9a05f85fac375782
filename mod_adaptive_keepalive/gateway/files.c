/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>
#ifndef STATX_BASIC_STATS
#include <linux/stat.h>
#endif

#include <apr_hash.h>

#include "gateway/allowance.h"
#include "gateway/gateway.h"
#include "gateway/jobs.h"

/* Not every libc has these. */
#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif
#ifndef AT_STATX_DONT_SYNC
#define AT_STATX_DONT_SYNC 0x4000
#endif

/* Jobs under way at once: in all, and for one file system, which may stall. */
#define THREADS_MAX 64U
#define DEVICE_JOBS_MAX 8U

/* How far a fetch reads ahead: at first, and then twice as far as the client
 * has just read, between the two bounds. */
#define AHEAD_FIRST (1024L * 1024)
#define AHEAD_MIN (128L * 1024)
#define AHEAD_MAX (8192L * 1024)

/* What has been read ahead is taken to be in memory for so long. */
#define CACHED_US AKA_SECOND

/* File systems on this machine, which read from memory what is in memory: ext4,
 * XFS, Btrfs, F2FS, ZFS, tmpfs, ramfs, overlayfs, SquashFS and EROFS. */
static const uint32_t local_types[] = {
    0xef53,     0x58465342, 0x9123683e, 0xf2f52010, 0x2fc12fc1,
    0x01021994, 0x858458f6, 0x794c7630, 0x73717368, 0xe0f5e1e2};

/* It lasts while it has jobs. */
struct device {
    uint64_t number;
    uint32_t running;
    struct aka_link waiting;
};

struct disk_job {
    struct aka_job job;
    struct aka_link link;
    struct device *device;
    int fd;
};

struct aka_file {
    struct file_key {
        uint64_t device;
        uint64_t inode;
        uint64_t flags;
        /* On a network's file system an open file can lose its number. */
        int64_t changed_s;
        int64_t changed_ns;
    } key;
    int fd;
    uint32_t users;
    bool refuses_nowait;
};

/* It brings a local file into memory, and the bytes of any other. */
struct aka_fetch {
    struct disk_job disk;
    struct aka_file *file;
    struct aka_source *reader; /* NULL once it has left */
    bool is_done;
    int64_t offset;
    int64_t ahead_bytes;
    size_t length;
    char *bytes; /* or NULL, for a local file */
    ssize_t got;
};

static apr_hash_t *files;
static apr_hash_t *devices;
static apr_thread_pool_t *threads;
static char scratch[AKA_FRAME_DATA_MAX];

static void start_job(struct disk_job *disk, uint64_t number)
{
    struct device *device = apr_hash_get(devices, &number, sizeof number);

    if (!device) {
        device = ap_calloc(1, sizeof *device);
        device->number = number;
        aka_list_init(&device->waiting);
        apr_hash_set(devices, &device->number, sizeof number, device);
    }
    disk->device = device;
    if (device->running < DEVICE_JOBS_MAX) {
        device->running++;
        aka_job_start(threads, &disk->job);
    }
    else {
        aka_link_before(&device->waiting, &disk->link);
    }
}

static void end_job(const struct disk_job *disk)
{
    struct device *device = disk->device;

    if (!aka_list_is_empty(&device->waiting)) {
        struct disk_job *next =
            AKA_CONTAINER_OF(device->waiting.next, struct disk_job, link);

        aka_unlink(&next->link);
        aka_job_start(threads, &next->job);
    }
    else if (--device->running == 0) {
        apr_hash_set(devices, &device->number, sizeof device->number, NULL);
        free(device);
    }
}

static void run_close(struct aka_job *job)
{
    close(((struct disk_job *)job)->fd);
}

static void end_close(struct aka_job *job)
{
    end_job((struct disk_job *)job);
    aka_holdings.descriptors--;
    free(job);
}

static void close_later(int fd, uint64_t device)
{
    struct disk_job *disk = ap_malloc(sizeof *disk);

    *disk = (struct disk_job){.job = {.run = run_close, .done = end_close},
                              .fd = fd};
    aka_holdings.descriptors++;
    start_job(disk, device);
}

/* Returns whether it is a regular file. fstat() would ask a mount's server. */
static bool identify(int fd, struct file_key *key)
{
    struct statx status;
    struct stat old;

    if (syscall(SYS_statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
                STATX_TYPE | STATX_INO | STATX_CTIME, &status)
        == 0) {
        *key = (struct file_key){(uint64_t)status.stx_dev_major << 32
                                     | status.stx_dev_minor,
                                 status.stx_ino, 0, status.stx_ctime.tv_sec,
                                 status.stx_ctime.tv_nsec};
        return S_ISREG(status.stx_mode);
    }
    /* Linux before 4.11. */
    *key = (struct file_key){0};
    if (fstat(fd, &old) != 0) {
        return false;
    }
    *key = (struct file_key){old.st_dev, old.st_ino, 0, old.st_ctim.tv_sec,
                             old.st_ctim.tv_nsec};
    return S_ISREG(old.st_mode);
}

void aka_file_discard(int fd)
{
    struct file_key key;

    if (fd >= 0) {
        identify(fd, &key);
        close_later(fd, key.device);
    }
}

struct aka_file *aka_file_open(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    struct aka_file wanted = {.fd = fd};
    struct aka_file *file;

    if (!identify(fd, &wanted.key) || (flags & O_PATH)
        || (flags & (O_WRONLY | O_RDWR)) == O_WRONLY) {
        close_later(fd, wanted.key.device);
        return NULL;
    }
    /* One tenant's descriptor must not stand for another's that can do more. */
    wanted.key.flags = (unsigned)flags;
    file = apr_hash_get(files, &wanted.key, sizeof wanted.key);
    if (file) {
        close_later(fd, wanted.key.device);
    }
    else {
        file = memcpy(ap_malloc(sizeof wanted), &wanted, sizeof wanted);
        apr_hash_set(files, &file->key, sizeof file->key, file);
        aka_holdings.descriptors++;
    }
    file->users++;
    return file;
}

void aka_file_close(struct aka_file *file)
{
    if (--file->users == 0) {
        apr_hash_set(files, &file->key, sizeof file->key, NULL);
        aka_holdings.descriptors--;
        close_later(file->fd, file->key.device);
        free(file);
    }
}

int aka_file_fd(const struct aka_file *file)
{
    return file->fd;
}

static bool is_local(int fd)
{
    struct statfs status;
    bool is_known = fstatfs(fd, &status) == 0;

    for (size_t i = 0; is_known && i < AKA_COUNT_OF(local_types); i++) {
        if ((uint32_t)status.f_type == local_types[i]) {
            return true;
        }
    }
    return false;
}

static void run_fetch(struct aka_job *job)
{
    struct aka_fetch *fetch = (struct aka_fetch *)job;
    int fd = fetch->disk.fd;
    char byte;

    if (!is_local(fd)) {
        fetch->bytes = ap_malloc(fetch->length);
        fetch->got = pread(fd, fetch->bytes, fetch->length, fetch->offset);
        return;
    }
    /* The advice starts the disk, and the reads wait for it. */
    for (int64_t at = 0; at < fetch->ahead_bytes; at += AHEAD_MIN) {
        posix_fadvise(fd, fetch->offset + at,
                      aka_min(AHEAD_MIN, fetch->ahead_bytes - at),
                      POSIX_FADV_WILLNEED);
    }
    for (int64_t at = 0; at < fetch->ahead_bytes; at += AHEAD_MIN) {
        fetch->got = pread(
            fd, &byte, 1,
            fetch->offset + aka_min(at + AHEAD_MIN, fetch->ahead_bytes) - 1);
    }
}

static void free_fetch(struct aka_fetch *fetch)
{
    aka_holdings.output_bytes -= fetch->bytes ? (int64_t)fetch->length : 0;
    aka_file_close(fetch->file);
    free(fetch->bytes);
    free(fetch);
}

static void end_fetch(struct aka_job *job)
{
    struct aka_fetch *fetch = (struct aka_fetch *)job;

    end_job(&fetch->disk);
    fetch->is_done = true;
    aka_holdings.output_bytes += fetch->bytes ? (int64_t)fetch->length : 0;
    if (fetch->reader) {
        aka_loop_post(fetch->reader);
    }
    else {
        free_fetch(fetch);
    }
}

static void start_fetch(struct aka_file *file, struct aka_cursor *cursor,
                        const struct aka_file_read *read)
{
    struct aka_fetch *fetch = ap_malloc(sizeof *fetch);
    int64_t used_bytes =
        read->offset - (cursor->cached_until - cursor->ahead_bytes);
    int64_t ahead_bytes = cursor->ahead_bytes == 0
                              ? AHEAD_FIRST
                              : aka_clamp(2 * used_bytes, AHEAD_MIN, AHEAD_MAX);

    *fetch = (struct aka_fetch){
        .disk = {.job = {.run = run_fetch, .done = end_fetch}, .fd = file->fd},
        .file = file,
        .reader = read->reader,
        .offset = read->offset,
        .ahead_bytes = aka_min(ahead_bytes, read->left),
        .length = read->length};
    file->users++;
    cursor->fetch = fetch;
    start_job(&fetch->disk, file->key.device);
}

void aka_cursor_clear(struct aka_cursor *cursor)
{
    struct aka_fetch *fetch = cursor->fetch;

    cursor->fetch = NULL;
    if (fetch && (fetch->is_done || fetch->disk.link.next)) {
        aka_unlink(&fetch->disk.link);
        free_fetch(fetch);
    }
    else if (fetch) {
        fetch->reader = NULL;
    }
}

static size_t read_ahead_bytes(const struct aka_cursor *cursor,
                               const struct aka_file_read *read)
{
    return aka_loop_now_us - cursor->cached_us < CACHED_US ? (size_t)aka_clamp(
               cursor->cached_until - read->offset, 0, (int64_t)read->length)
                                                           : 0;
}

/* Not every libc has preadv2(). The kernel takes the offset in two halves. */
static ssize_t read_now(int fd, size_t length, int64_t offset)
{
    return syscall(SYS_preadv2, fd, &(struct iovec){scratch, length}, 1L,
                   (long)offset, (long)(offset >> 32), RWF_NOWAIT);
}

size_t aka_file_cached(const struct aka_file *file,
                       const struct aka_cursor *cursor,
                       const struct aka_file_read *read)
{
    size_t length = read_ahead_bytes(cursor, read);

    if (length > 0 || cursor->fetch || file->refuses_nowait) {
        return length;
    }
    /* If the last byte is in memory, the kernel has read ahead that far. */
    return read_now(file->fd, 1, read->offset + (int64_t)read->length - 1) > 0
               ? read->length
               : 0;
}

/* Returns false if the fetch has failed. */
static bool take_fetched(struct aka_cursor *cursor,
                         const struct aka_file_read *read,
                         struct aka_str *bytes)
{
    const struct aka_fetch *fetch = cursor->fetch;
    int64_t used = read->offset - fetch->offset;

    if (fetch->bytes && (fetch->got <= 0 || used < fetch->got)) {
        *bytes = (struct aka_str){
            fetch->bytes + used,
            (size_t)aka_clamp(fetch->got - used, 0, (int64_t)read->length)};
        return fetch->got > 0;
    }
    if (!fetch->bytes) {
        cursor->cached_until = fetch->offset + fetch->ahead_bytes;
        cursor->ahead_bytes = fetch->ahead_bytes;
        cursor->cached_us = aka_loop_now_us;
    }
    aka_cursor_clear(cursor);
    return true;
}

bool aka_file_read(struct aka_file *file, struct aka_cursor *cursor,
                   const struct aka_file_read *read, struct aka_str *bytes)
{
    size_t length;
    ssize_t got = -1;

    *bytes = (struct aka_str){scratch, 0};
    if (cursor->fetch && cursor->fetch->is_done
        && !take_fetched(cursor, read, bytes)) {
        return false;
    }
    if (cursor->fetch) {
        return true;
    }
    if ((length = read_ahead_bytes(cursor, read)) > 0) {
        got = pread(file->fd, scratch, length, read->offset);
        bytes->length = (size_t)aka_max(got, 0);
        return got > 0;
    }
    if (!file->refuses_nowait) {
        got = read_now(file->fd, read->length, read->offset);
        file->refuses_nowait = got < 0 && errno != EAGAIN;
    }
    if (got > 0) {
        bytes->length = (size_t)got;
    }
    else {
        start_fetch(file, cursor, read);
    }
    return true;
}

bool aka_files_start(void)
{
    files = apr_hash_make(aka_gateway.pool);
    devices = apr_hash_make(aka_gateway.pool);
    threads = aka_threads_create(THREADS_MAX);
    return threads != NULL;
}
