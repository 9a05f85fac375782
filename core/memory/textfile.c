/* SPDX-License-Identifier: Apache-2.0 */
#include "memory/textfile.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int aka_textfile_reread(struct aka_textfile *file, int fd)
{
    ssize_t length = pread(fd, file->text, sizeof file->text - 1, 0);

    file->text[aka_max(length, 0)] = '\0';
    return length < 0 ? errno : 0;
}

int aka_textfile_read(struct aka_textfile *file, const char *directory,
                      const char *name)
{
    char path[PATH_MAX];
    int error;
    int fd;

    file->text[0] = '\0';
    if (snprintf(path, sizeof path, "%s/%s", directory, name)
        >= (int)sizeof path) {
        return ENAMETOOLONG;
    }
    fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return errno;
    }
    error = aka_textfile_reread(file, fd);
    close(fd);
    return error;
}

static int64_t number_at(const char *text)
{
    text += strspn(text, " \t");
    return *text >= '0' && *text <= '9' ? strtoll(text, NULL, 10) : -1;
}

int64_t aka_textfile_number(const struct aka_textfile *file, const char *key)
{
    size_t length = strlen(key);

    for (const char *line = file->text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, length) == 0
            && (length == 0 || line[length] == ' ' || line[length] == '\t')) {
            return number_at(line + length);
        }
    }
    return -1;
}
