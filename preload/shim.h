/* What the shim's files share.
 *
 * There are three layers: the interposed calls (hook_*.c), what is common to
 * every server (conn.c), and a recogniser, which knows when one kind of server
 * is waiting between requests. */
#ifndef AKA_SHIM_H
#define AKA_SHIM_H

#include "aka/framing.h"
#include "aka/os/wait.h"
#include "aka/tls.h"

enum aka_stage {
    AKA_STAGE_BUSY,
    AKA_STAGE_WAITING, /* in an idle wait, or between two slices of one */
    AKA_STAGE_WOKEN,   /* readable: the next read tells why */
    AKA_STAGE_ENDED,   /* the wait ended with nothing in flight either way */
    AKA_STAGE_ALONE    /* stock behaviour from here on */
};

/* What the httpd recogniser knows of a connection. */
struct aka_httpd_view {
    struct aka_tls tls;
    struct aka_requests requests;
    bool drained;      /* the last read found nothing */
    aka_us timeout_us; /* from httpd's marker until the next read; else 0 */
};

/* An accepted TCP connection. */
struct aka_conn {
    _Atomic uint32_t status; /* fds.c's */
    int fd;
    enum aka_stage stage;
    bool has_request; /* read, and not yet counted */
    aka_us until_us;  /* when the server itself would end the wait */
    aka_us woke_us;
    struct aka_tenancy tenancy;
    struct aka_wait wait;
    union {
        struct aka_httpd_view httpd;
    } view;
};

struct aka_recogniser {
    /* Looks the process over before it serves, and says whether to act. It
     * may run in the child of a fork. */
    enum aka_inactive (*survey)(uint32_t *pool_capacity);

    /* `length` is 0 for a read that would have blocked. */
    void (*read)(struct aka_conn *conn, const void *bytes, size_t length);

    /* Whether a poll for input with this timeout is an idle wait. */
    bool (*is_idle)(const struct aka_conn *conn, aka_us timeout_us);

    unsigned (*traits)(const struct aka_conn *conn);
};

struct aka_shim {
    const struct aka_recogniser *recogniser; /* NULL: only pass calls on */
    struct aka_settings settings;
    struct aka_host host;
};

/* startup.c. It is constant after the constructor, but for the atomics. */
extern struct aka_shim aka_shim;

/* Readies this process on its first accept. False if the shim is inactive. */
bool aka_shim_serves(int listener);

/* recognise_httpd.c. Returns NULL in any other program. */
const struct aka_recogniser *aka_httpd_recogniser(void);

/* httpd is about to wait on `fd` for a request, or for the client's close. */
void aka_httpd_marked(int fd, aka_us timeout_us);

/* conn.c. All of them keep errno. */
void aka_conn_accepted(int listener, int fd);
void aka_conn_read(int fd, const void *bytes, ssize_t result);
void aka_conn_shut_down(int fd);

/* Ends the tenancy of a connection that was closed. For fds.c. */
void aka_conn_retire(struct aka_conn *conn);

/* Does the poll, and returns true, if it is one that the shim has a say in. */
bool aka_conn_poll(struct pollfd *fds, nfds_t count, aka_us timeout_us,
                   int *result);

#endif
