/* SPDX-License-Identifier: Apache-2.0 */
/* What the shim's files share.
 *
 * There are three layers: the interposed calls (hooks/), what is common to
 * every server (conn.c and idle.c), and a recogniser, which knows when one kind
 * of server is waiting between requests, and how to make it stop. */
#ifndef AKA_SHIM_H
#define AKA_SHIM_H

#include "http1/framing.h"
#include "aka/runtime/wait.h"
#include "aka/tls.h"
#include "http1/byte_count.h"

/* Until a wait shows the server's own timeout: httpd's default. */
#define AKA_ASSUMED_CEILING_US (5 * AKA_SECOND)

/* What the httpd recogniser knows of a connection. */
struct aka_httpd_view {
    struct aka_tls tls;
    bool sees_plaintext; /* under TLS: some has come through plaintext.c */
    bool drained;        /* the last read found nothing */
    aka_us timeout_us;   /* from httpd's marker until the next read; else 0 */
    aka_us until_us;     /* when httpd itself would end the wait */
    struct aka_requests requests;
};

/* What the http1 recogniser knows of a connection. */
struct aka_http1_view {
    struct aka_byte_count seen;
    uint32_t counted; /* responses */
    struct aka_framing framing;
};

/* An accepted TCP connection. */
struct aka_shim_conn {
    _Atomic uint32_t status; /* fds.c's */
    int fd;
    struct aka_connection core;
    struct aka_worker worker;
    aka_us woke_us;   /* when its wait found it readable, until the next read */
    uint64_t inode;   /* of the socket, once we have hung up */
    bool has_request; /* read, and not yet counted */
    bool is_given_up; /* and counted as left alone */
    bool is_encrypted; /* what is read is TLS records */
    union {
        struct aka_httpd_view httpd;
        struct aka_http1_view http1;
    } view;
};

/* A wait of the server's, whichever call it made. */
struct aka_call {
    struct pollfd *fds;
    nfds_t count;
    aka_us timeout_us;    /* or AKA_NEVER */
    const sigset_t *mask; /* or NULL */
};

/* Each function that takes a connection is called with it locked. */
struct aka_recogniser {
    /* The server marks nothing, so every call on a connection is evidence, and
     * an accepted connection has no worker until the first of them. */
    bool needs_every_call;

    /* Looks the process over before it serves, and says whether to act. It
     * may run in the child of a fork. */
    enum aka_inactive (*survey)(struct aka_process_options *options);

    /* `length` is 0 for a read that would have blocked. */
    void (*read)(struct aka_shim_conn *conn, const void *bytes, size_t length);

    /* `bytes` is NULL if they did not pass through the server's memory. Both
     * are called only if `needs_every_call`. */
    void (*wrote)(struct aka_shim_conn *conn, const void *bytes, size_t length);
    void (*closing)(struct aka_shim_conn *conn);

    /* If this call, which waits for input on `conn`, is an idle wait: makes it,
     * and returns true with what poll() would have. */
    bool (*wait)(struct aka_shim_conn *conn, const struct aka_call *call,
                 int *result);

    unsigned (*traits)(const struct aka_shim_conn *conn);
};

struct aka_shim {
    const struct aka_recogniser *recogniser; /* NULL: only pass calls on */
    struct aka_settings settings;
    struct aka_process process;
    _Atomic int32_t pid;

    /* The connections that it has accepted, and no worker has touched yet. */
    struct aka_worker acceptor;
    _Atomic uint32_t queued;
};

/* startup.c. Only the atomics change after a process's first accept. */
extern struct aka_shim aka_shim;

static inline bool aka_shim_needs_every_call(void)
{
    return aka_shim.recogniser && aka_shim.recogniser->needs_every_call;
}

/* Readies this process on its first accept. False if the shim is inactive. */
bool aka_shim_serves(int listener);

/* listeners.c. The first returns whether it is a TCP listener. The last puts
 * them all in the process's epoll set, unless they are. */
bool aka_shim_note_listener(int fd);
bool aka_shim_is_listener(int fd);
bool aka_shim_watch_listeners(int accepting);

/* servers/httpd.c. Returns NULL in any other program. */
const struct aka_recogniser *aka_httpd_recogniser(void);

/* httpd is about to wait on `fd` for a request, or for the client's close. */
void aka_httpd_marked(int fd, aka_us timeout_us);

/* servers/http1.c. */
const struct aka_recogniser *aka_http1_recogniser(void);

/* conn.c, for the hooks. All keep errno, and ignore other descriptors. */
void aka_conn_accepted(int listener, int fd);
void aka_conn_touched(int fd);
void aka_conn_read(int fd, const void *bytes, ssize_t result);
void aka_conn_wrote(int fd, const void *bytes, ssize_t result);
void aka_conn_shut_down(int fd);

/* Call before a read. If true, do not make it, and report the end of file. */
bool aka_conn_is_at_end(int fd);

/* It was used in a way that cannot be followed. */
void aka_conn_lost(int fd);

/* It waits among others, and so holds no worker. */
void aka_conn_multiplexed(int fd);

/* conn.c, for the rest. aka_conn_lock() is aka_fd_lock() by a worker. */
struct aka_shim_conn *aka_conn_lock(int fd);
void aka_conn_hang_up(struct aka_shim_conn *conn);
void aka_conn_give_up(struct aka_shim_conn *conn);
void aka_conn_count_response(struct aka_shim_conn *conn, aka_us ceiling_us,
                             aka_us now_us);

/* Ends the life of a connection that was closed. For fds.c. */
void aka_conn_retire(struct aka_shim_conn *conn);

/* idle.c. Makes the call, and returns true, if it is an idle wait. It changes
 * errno only with a result of -1. */
bool aka_idle_intercept(const struct aka_call *call, int *result);

/* The parts of an idle wait, for the recognisers. aka_idle_wait() sets
 * `result` as poll() would, and to 0 for a connection that is to end. */
void aka_idle_begin(struct aka_shim_conn *conn, aka_us ceiling_us,
                    aka_us now_us);
enum aka_poll_result aka_idle_wait(struct aka_shim_conn *conn,
                                   const struct aka_call *call, aka_us until_us,
                                   aka_us *now_us, int *result);

/* Does nothing unless a wait is under way. */
void aka_idle_end(struct aka_shim_conn *conn, enum aka_ending ending);

/* Whether no wait may begin or go on: it is readable, closing or given up. */
static inline bool aka_idle_is_over(const struct aka_shim_conn *conn)
{
    return conn->woke_us != 0
           || aka_connection_state(&conn->core) >= AKA_CLOSING;
}

#endif
