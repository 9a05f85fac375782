/* SPDX-License-Identifier: Apache-2.0 */
/* The kernel's small text files, as under /proc and /sys. */
#ifndef AKA_MEMORY_TEXTFILE_H
#define AKA_MEMORY_TEXTFILE_H

#include "aka/base.h"

struct aka_textfile {
    char text[8192]; /* the start of the file, terminated */
};

/* Reads DIRECTORY/NAME. Returns 0 or an errno value. */
int aka_textfile_read(struct aka_textfile *file, const char *directory,
                      const char *name);
int aka_textfile_reread(struct aka_textfile *file, int fd);

/* The number after `key` on the line that starts with it, or -1. With an empty
 * key, the number that the file starts with. */
int64_t aka_textfile_number(const struct aka_textfile *file, const char *key);

#endif
