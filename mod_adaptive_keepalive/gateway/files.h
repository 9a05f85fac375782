/* SPDX-License-Identifier: Apache-2.0 */
/* The files that a gateway sends. It reads at once only what the kernel has in
 * memory, and leaves the rest to libc's asynchronous reads, so that a slow disk
 * holds up its own downloads and nothing else. */
#ifndef AKA_GATEWAY_FILES_H
#define AKA_GATEWAY_FILES_H

#include <sys/types.h>

#include "gateway/gateway.h"

bool aka_files_start(void);

/* Takes `fd` over. Downloads of one file share a descriptor. NULL if it is not
 * a regular file that is open for reading. */
struct aka_file *aka_file_open(int fd);
void aka_file_close(struct aka_file *file);
int aka_file_fd(const struct aka_file *file);

/* Returns less than 1 if that would have to wait, or if it fails. */
ssize_t aka_file_read_now(const struct aka_file *file, char *bytes,
                          size_t length, int64_t offset);

/* Gets at most AKA_FRAME_DATA_MAX bytes, and none if the read fails. */
typedef void aka_disk_done_fn(struct aka_held *held, struct aka_word bytes);

struct aka_disk_read *aka_disk_read(struct aka_file *file, size_t length,
                                    int64_t offset, aka_disk_done_fn *done,
                                    struct aka_held *held);
void aka_disk_cancel(struct aka_disk_read *read);

#endif
