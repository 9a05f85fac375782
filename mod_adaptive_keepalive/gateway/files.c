/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/files.h"

#include <aio.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <apr_hash.h>

#ifndef RWF_NOWAIT
#define RWF_NOWAIT 8
#endif

/* Reads under way at once. Each has a buffer, and libc gives each a thread. */
#define READS_MAX 16

struct aka_file {
    struct {
        uint64_t device;
        uint64_t inode;
        uint64_t flags;
        /* On a network's file system an open file can lose its number. */
        int64_t changed_s;
        int64_t changed_ns;
    } key;
    int fd;
    uint32_t users;
};

struct aka_disk_read {
    struct aka_link link;
    struct aiocb request;
    struct aka_file *file;
    aka_disk_done_fn *done;
    struct aka_held *held; /* NULL once it is cancelled */
};

static apr_hash_t *files;
static struct aka_link waiting = AKA_EMPTY_LIST(waiting);
static struct aka_disk_read *running[READS_MAX];
static struct aka_source completions;
static int signals;

struct aka_file *aka_file_open(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    struct aka_file *file;
    struct aka_file wanted;
    struct stat status;

    /* One tenant's descriptor must not stand for another's that can do more. */
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || (flags & O_PATH)
        || (flags & (O_WRONLY | O_RDWR)) == O_WRONLY) {
        close(fd);
        return NULL;
    }
    wanted = (struct aka_file){{status.st_dev, status.st_ino, (unsigned)flags,
                                status.st_ctim.tv_sec, status.st_ctim.tv_nsec},
                               .fd = fd};
    file = apr_hash_get(files, &wanted.key, sizeof wanted.key);
    if (file) {
        close(fd);
    }
    else {
        file = memcpy(ap_malloc(sizeof wanted), &wanted, sizeof wanted);
        apr_hash_set(files, &file->key, sizeof file->key, file);
        aka_gateway.files++;
    }
    file->users++;
    return file;
}

void aka_file_close(struct aka_file *file)
{
    if (--file->users == 0) {
        apr_hash_set(files, &file->key, sizeof file->key, NULL);
        aka_gateway.files--;
        close(file->fd);
        free(file);
    }
}

int aka_file_fd(const struct aka_file *file)
{
    return file->fd;
}

/* Not every libc has preadv2(). The kernel takes the offset in two halves. */
ssize_t aka_file_read_now(const struct aka_file *file, char *bytes,
                          size_t length, int64_t offset)
{
    return syscall(SYS_preadv2, file->fd, &(struct iovec){bytes, length}, 1L,
                   (long)offset, (long)(offset >> 32), RWF_NOWAIT);
}

static void release(struct aka_disk_read *read)
{
    aka_file_close(read->file);
    free((void *)read->request.aio_buf);
    free(read);
}

/* One that libc has no thread for stays first, and is tried again. */
static void start_waiting(void)
{
    for (int i = 0; i < READS_MAX && !aka_list_is_empty(&waiting); i++) {
        struct aka_disk_read *read = (struct aka_disk_read *)waiting.next;

        if (running[i]) {
            continue;
        }
        read->request.aio_buf = ap_malloc(read->request.aio_nbytes);
        if (aio_read(&read->request) != 0) {
            free((void *)read->request.aio_buf);
            read->request.aio_buf = NULL;
            aka_loop_wake_at(&completions, aka_loop_now_us + AKA_BEAT_US);
            return;
        }
        aka_unlink(&read->link);
        running[i] = read;
    }
}

/* Anyone may send the signal, so it says no more than that it is time to look.
 */
static void on_completions(struct aka_source *source, uint32_t events)
{
    struct signalfd_siginfo info;

    (void)source;
    (void)events;
    while (read(signals, &info, sizeof info) > 0) {
    }
    for (int i = 0; i < READS_MAX; i++) {
        struct aka_disk_read *read = running[i];
        ssize_t got;

        if (!read || aio_error(&read->request) == EINPROGRESS) {
            continue;
        }
        got = aio_return(&read->request);
        running[i] = NULL;
        if (read->held) {
            read->done(read->held,
                       (struct aka_word){(const char *)read->request.aio_buf,
                                         (size_t)aka_max(got, 0)});
        }
        release(read);
    }
    start_waiting();
}

struct aka_disk_read *aka_disk_read(struct aka_file *file, size_t length,
                                    int64_t offset, aka_disk_done_fn *done,
                                    struct aka_held *held)
{
    struct aka_disk_read *read = ap_malloc(sizeof *read);

    *read = (struct aka_disk_read){
        .request = {.aio_fildes = file->fd,
                    .aio_offset = (off_t)offset,
                    .aio_nbytes = length,
                    .aio_sigevent = {.sigev_notify = SIGEV_SIGNAL,
                                     .sigev_signo = SIGIO}},
        .file = file,
        .done = done,
        .held = held};
    file->users++;
    aka_link_before(&waiting, &read->link);
    start_waiting();
    return read;
}

void aka_disk_cancel(struct aka_disk_read *read)
{
    read->held = NULL;
    if (!read->request.aio_buf) {
        aka_unlink(&read->link);
        release(read);
    }
}

bool aka_files_start(void)
{
    sigset_t set;

    files = apr_hash_make(aka_gateway.pool);

    sigemptyset(&set);
    sigaddset(&set, SIGIO);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    completions.on_event = on_completions;
    return signals >= 0 && aka_loop_watch(&completions, signals, EPOLLIN);
}
