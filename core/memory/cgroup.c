/* SPDX-License-Identifier: Apache-2.0 */
/* Finds this process's cgroup in the file system, under v1 or v2. */
#include "memory/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "memory/textfile.h"

static bool lists(const char *list, const char *controller)
{
    for (; list; list = strchr(list, ',')) {
        list += *list == ',';
        if (strcspn(list, ",") == strlen(controller)
            && strncmp(list, controller, strlen(controller)) == 0) {
            return true;
        }
    }
    return false;
}

/* Lines of /proc/self/cgroup are ID:CONTROLLERS:PATH. Where both versions are
 * mounted, v2 has only the controllers that v1 does not. */
static void find_own_path(struct aka_cgroup *cgroup, const char *root,
                          const char *controller, char *path)
{
    struct aka_textfile file;
    char *rest = file.text;

    aka_textfile_read(&file, root, "proc/self/cgroup");
    while (rest && !cgroup->is_v1) {
        char *line = strsep(&rest, "\n");
        const char *id = strsep(&line, ":");
        const char *controllers = strsep(&line, ":");

        cgroup->is_v1 = line && lists(controllers, controller);
        if (cgroup->is_v1 || (line && strcmp(id, "0") == 0)) {
            snprintf(path, PATH_MAX, "%s", line);
        }
    }
}

/* mountinfo writes a space or a backslash as a backslash and an octal code. */
static void unescape(char *text)
{
    const char *in = text;

    for (; *in; text++) {
        if (*in == '\\' && strspn(in + 1, "01234567") >= 3) {
            *text =
                (char)((in[1] - '0') * 64 + (in[2] - '0') * 8 + in[3] - '0');
            in += 4;
        }
        else {
            *text = *in++;
        }
    }
    *text = '\0';
}

/* Takes the rest of a line, whose fields are separated by spaces. */
static char *field(char **rest, int skip)
{
    for (; skip > 0; skip--) {
        strsep(rest, " \n");
    }
    return strsep(rest, " \n");
}

/* What follows `top` in `path`, or NULL if `path` is not at or under it. */
static const char *below(const char *path, const char *top)
{
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);

    if (strncmp(path, top, length) != 0
        || (path[length] != '/' && path[length] != '\0')) {
        return NULL;
    }
    return strcmp(path + length, "/") == 0 ? "" : path + length;
}

/* A container's mount may show only the part of the tree that is its own. */
static void consider_mount(struct aka_cgroup *cgroup, const char *root,
                           const char *controller, const char *path, char *line)
{
    char *kind = strstr(line, " - ");
    const char *type = field(&kind, 2);
    const char *options = field(&kind, 1);
    char *top = field(&line, 3);
    char *mount_point = field(&line, 0);

    if (!options || !mount_point
        || strcmp(type, cgroup->is_v1 ? "cgroup" : "cgroup2") != 0
        || (cgroup->is_v1 && !lists(options, controller))) {
        return;
    }
    unescape(top);
    unescape(mount_point);
    path = below(path, top);
    if (path && strlen(root) + strlen(mount_point) + strlen(path) < PATH_MAX) {
        snprintf(cgroup->path, PATH_MAX, "%s%s%s", root, mount_point, path);
        cgroup->mount_length = strlen(root) + strlen(mount_point);
    }
}

void aka_cgroup_find(struct aka_cgroup *cgroup, const char *root,
                     const char *controller)
{
    char path[PATH_MAX];
    char *line = NULL;
    size_t size = 0;
    FILE *mounts;

    memset(cgroup, 0, sizeof *cgroup);
    snprintf(path, sizeof path, "%s/proc/self/mountinfo", root);
    mounts = fopen(path, "re");
    if (!mounts) {
        return;
    }
    path[0] = '\0';
    find_own_path(cgroup, root, controller, path);
    /* The last match counts, since a later mount may cover an earlier one. */
    while (path[0] && getline(&line, &size, mounts) > 0) {
        consider_mount(cgroup, root, controller, path, line);
    }
    free(line);
    fclose(mounts);
}

void aka_cgroup_ascend(struct aka_cgroup *cgroup)
{
    char *end = strrchr(cgroup->path + cgroup->mount_length, '/');

    *(end ? end : cgroup->path) = '\0';
}
