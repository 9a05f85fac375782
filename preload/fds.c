/* SPDX-License-Identifier: Apache-2.0 */
#include "fds.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A two-level table, mapped as it is needed, covers Linux's default limit on
 * descriptors. Any above that are left alone. */
#define CHUNK_FDS 256U
#define CHUNKS 4096U

/* A status is a generation and these flags. An entry of another generation
 * than the process's own is free. */
#define LOCKED 1U
#define DISTURBED 2U
#define CLOSED 4U
#define FLAGS (LOCKED | DISTURBED | CLOSED)
#define GENERATION (FLAGS + 1)

static _Atomic(struct aka_shim_conn *) chunks[CHUNKS];
static _Atomic uint32_t generation = GENERATION;

static struct aka_shim_conn *entry_of(unsigned fd)
{
    struct aka_shim_conn *chunk =
        fd / CHUNK_FDS < CHUNKS ? atomic_load(&chunks[fd / CHUNK_FDS]) : NULL;

    return chunk ? &chunk[fd % CHUNK_FDS] : NULL;
}

static void map_chunk(unsigned index)
{
    const size_t bytes = CHUNK_FDS * sizeof(struct aka_shim_conn);
    struct aka_shim_conn *none = NULL;
    void *chunk = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (chunk != MAP_FAILED
        && !atomic_compare_exchange_strong(&chunks[index], &none, chunk)) {
        munmap(chunk, bytes);
    }
}

static bool is_tracked(uint32_t status)
{
    return (status & ~FLAGS) == AKA_LOAD(&generation);
}

/* Locks a tracked entry, or leaves `mark` for whoever has locked it. */
static bool lock_or_mark(struct aka_shim_conn *conn, uint32_t mark)
{
    uint32_t status = atomic_load(&conn->status);

    while (is_tracked(status)) {
        uint32_t wanted = status | (status & LOCKED ? mark : LOCKED);

        if (atomic_compare_exchange_weak(&conn->status, &status, wanted)) {
            return !(status & LOCKED);
        }
    }
    return false;
}

struct aka_shim_conn *aka_fd_track(int fd)
{
    const size_t kept = offsetof(struct aka_shim_conn, fd);
    struct aka_shim_conn *conn;

    if ((unsigned)fd / CHUNK_FDS < CHUNKS && !entry_of((unsigned)fd)) {
        map_chunk((unsigned)fd / CHUNK_FDS);
    }
    /* The last connection with this number may have been closed unseen. */
    aka_fd_forget((unsigned)fd, (unsigned)fd);
    conn = entry_of((unsigned)fd);
    if (!conn || is_tracked(atomic_load(&conn->status))) {
        return NULL;
    }
    atomic_store(&conn->status, AKA_LOAD(&generation) | LOCKED);
    memset((char *)conn + kept, 0, sizeof *conn - kept);
    conn->fd = fd;
    return conn;
}

struct aka_shim_conn *aka_fd_lock(int fd)
{
    struct aka_shim_conn *conn = entry_of((unsigned)fd);

    return conn && lock_or_mark(conn, DISTURBED) ? conn : NULL;
}

bool aka_fd_is_tracked(int fd)
{
    const struct aka_shim_conn *conn = entry_of((unsigned)fd);

    return conn && is_tracked(atomic_load(&conn->status));
}

bool aka_fd_was_disturbed(const struct aka_shim_conn *conn)
{
    return atomic_load(&conn->status) & (DISTURBED | CLOSED);
}

static void retire(struct aka_shim_conn *conn)
{
    int saved_errno = errno;

    aka_conn_retire(conn);
    atomic_store(&conn->status, 0);
    errno = saved_errno;
}

void aka_fd_unlock(struct aka_shim_conn *conn)
{
    uint32_t status = atomic_load(&conn->status);

    do {
        /* A signal handler forked, and this is the child. */
        if (!is_tracked(status)) {
            return;
        }
        if (status & CLOSED) {
            retire(conn);
            return;
        }
    } while (!atomic_compare_exchange_weak(&conn->status, &status,
                                           status & ~LOCKED));
}

void aka_fd_forget(unsigned first, unsigned last)
{
    struct aka_listeners *listeners = &aka_shim.process.listeners;
    int set = aka_listeners_fd(listeners);

    /* The program may close ours along with its own. */
    if (set >= 0 && (unsigned)set >= first && (unsigned)set <= last
        && getpid() == AKA_LOAD(&aka_shim.pid)) {
        aka_listeners_forget(listeners);
    }
    for (unsigned fd = first; fd <= last && fd < CHUNKS * CHUNK_FDS; fd++) {
        struct aka_shim_conn *conn = entry_of(fd);

        if (!conn) {
            fd |= CHUNK_FDS - 1;
            continue;
        }
        if (!is_tracked(atomic_load(&conn->status))) {
            continue;
        }
        /* The child of a vfork shares this table, but not the descriptors. */
        if (getpid() != AKA_LOAD(&aka_shim.pid)) {
            return;
        }
        if (lock_or_mark(conn, CLOSED)) {
            retire(conn);
        }
    }
}

void aka_fd_disown_all(void)
{
    AKA_ADD(&generation, GENERATION);
}
