/* SPDX-License-Identifier: Apache-2.0 */
/* The files that a gateway sends. Its own thread reads only what the kernel has
 * in memory. All that may wait for a disk or a network, closing included, runs
 * as a job, so a stalled mount holds up its own downloads and nothing else. */
#ifndef AKA_GATEWAY_FILES_H
#define AKA_GATEWAY_FILES_H

#include <sys/types.h>

#include "aka/str.h"
#include "gateway/loop.h"

bool aka_files_start(void);

/* Takes `fd` over. Downloads of one file share a descriptor. NULL if it is not
 * a regular file that is open for reading. */
struct aka_file *aka_file_open(int fd);
void aka_file_close(struct aka_file *file);
int aka_file_fd(const struct aka_file *file);

/* Closes any descriptor that has come from a child. -1 is none. */
void aka_file_discard(int fd);

/* One reader's place in a file. All zeroes is a new one. */
struct aka_cursor {
    struct aka_fetch *fetch; /* that is under way, or that has brought bytes */
    int64_t cached_until;    /* the offset up to which a fetch has read ahead */
    aka_us cached_us;        /* when it did */
    int64_t ahead_bytes;     /* how far */
};

/* What is asked for: `length` bytes now, of `left` that will be. */
struct aka_file_read {
    int64_t offset;
    size_t length;
    int64_t left;
    struct aka_source *reader;
};

/* The bytes, or the first of them, valid until the next call. With none, the
 * reader is posted when it is worth asking again. False if the file has been
 * cut short or cannot be read. */
bool aka_file_read(struct aka_file *file, struct aka_cursor *cursor,
                   const struct aka_file_read *read, struct aka_str *bytes);

/* How many of those bytes sendfile() would find in memory. */
size_t aka_file_cached(const struct aka_file *file,
                       const struct aka_cursor *cursor,
                       const struct aka_file_read *read);
void aka_cursor_clear(struct aka_cursor *cursor);

#endif
