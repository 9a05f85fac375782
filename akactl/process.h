/* SPDX-License-Identifier: Apache-2.0 */
/* One process, as /proc shows it, and the shared state that it holds. */
#ifndef AKACTL_PROCESS_H
#define AKACTL_PROCESS_H

#include <sys/types.h>

#include "aka/report/output.h"
#include "aka/state/state.h"

/* Of several regions in one process, the one with the lowest value counts. */
enum lookup {
    FOUND_STATE,
    FOUND_OTHER_LAYOUT,
    FOUND_SPARE_STATE, /* a shim's that left the work to the module */
    FOUND_DAMAGED,
    FOUND_NO_PERMISSION,
    FOUND_ERROR,
    FOUND_NOTHING,
    FOUND_NO_PROCESS
};

/* A read-only mapping of a process's region. */
struct mapping {
    enum lookup result;
    int error;              /* an errno value, with FOUND_ERROR */
    uint32_t layout;        /* with FOUND_OTHER_LAYOUT */
    ino_t inode;            /* the same in all of a server's processes */
    struct aka_state state; /* if has_state() */
    void *memory;
    size_t bytes;
};

struct mapping process_open_state(pid_t pid);
void mapping_close(struct mapping *mapping);

static inline bool has_state(const struct mapping *mapping)
{
    return mapping->result == FOUND_STATE
           || mapping->result == FOUND_SPARE_STATE;
}

/* Whether the module or the shim is loaded, and if so, which. */
bool process_has_variant(pid_t pid, enum aka_variant *variant);

/* Its start, in printable ASCII. */
struct aka_sentence process_command_line(pid_t pid);

/* By its name, as the distributions and httpd's own build have it. */
bool process_is_httpd(pid_t pid);

/* 0 if it cannot be told. */
pid_t process_parent(pid_t pid);

/* A positive number and at most white space after it, or else 0. */
pid_t parse_pid(const char *text);

#endif
