/* SPDX-License-Identifier: Apache-2.0 */
/* Connections that a sharing child accepts itself, beside the MPM's. */
#include "share.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

#include <http_connection.h>
#include <http_core.h>
#include <http_main.h>

#include "aka/os/wake.h"

#define PATIENCE_US (2 * AKA_MS)

#define OWN_POOL_KEY "mod_adaptive_keepalive.accepted"

static timer_t interrupter;
static bool is_equipped;

int aka_accept_equip(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                             .sigev_signo = AKA_WAKE_SIGNAL};

    is_equipped =
        is_equipped || timer_create(CLOCK_MONOTONIC, &event, &interrupter) == 0;
    return is_equipped ? 0 : errno;
}

/* With one Listen line the listener blocks, and another child may be first to
 * the connection. O_NONBLOCK would be shared with children that rely on its
 * blocking. So a timer interrupts the call, and it repeats, in case it should
 * fire before the call has begun. Returns the socket, or minus errno. */
static int accept_briefly(int listener, struct sockaddr_storage *peer)
{
    const struct itimerspec soon = {aka_timespec(PATIENCE_US),
                                    aka_timespec(PATIENCE_US)};
    socklen_t size = sizeof *peer;
    struct aka_sleep sleep;
    sigset_t blocked;
    int fd = -EAGAIN;

    aka_sleep_begin(&sleep, NULL);
    if (timer_settime(interrupter, 0, &soon, NULL) == 0) {
        pthread_sigmask(SIG_SETMASK, &sleep.mask, &blocked);
        fd = accept4(listener, (struct sockaddr *)peer, &size, SOCK_CLOEXEC);
        fd = fd < 0 ? -errno : fd;
        timer_settime(interrupter, 0, &(struct itimerspec){0}, NULL);
        pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    }
    aka_sleep_end(&sleep, false);
    return fd;
}

static conn_rec *make_connection(const conn_rec *model, apr_pool_t *pool,
                                 apr_os_sock_t fd, struct sockaddr *peer)
{
    apr_os_sock_info_t info = {.os_sock = &fd,
                               .remote = peer,
                               .family = peer->sa_family,
                               .type = SOCK_STREAM,
                               .protocol = APR_PROTO_TCP};
    apr_socket_t *socket;
    conn_rec *c;

    if (apr_os_sock_make(&socket, &info, pool) != APR_SUCCESS) {
        close(fd);
        return NULL;
    }
    /* Requests never overlap, so one id and one scoreboard slot serve all. */
    c = ap_run_create_connection(pool, ap_server_conf, socket, model->id,
                                 model->sbh, model->bucket_alloc);
    if (c) {
        c->current_thread = model->current_thread;
        /* Core does this too, but not before the caller needs it. */
        ap_set_core_module_config(c->conn_config, socket);
    }
    return c;
}

static bool is_exhausted(int error)
{
    return error == EMFILE || error == ENFILE || error == ENOBUFS
           || error == ENOMEM;
}

apr_status_t aka_accept(conn_rec **c, const conn_rec *model, apr_pool_t *pchild)
{
    int listener = aka_listeners_ready(&aka_child.process.listeners);
    struct sockaddr_storage peer = {0};
    apr_pool_t *pool;
    int fd = listener < 0 ? -EAGAIN : accept_briefly(listener, &peer);

    if (fd < 0) {
        return is_exhausted(-fd) ? APR_FROM_OS_ERROR(-fd) : APR_EAGAIN;
    }
    if (apr_pool_create(&pool, pchild) != APR_SUCCESS) {
        close(fd);
        return APR_ENOMEM;
    }
    apr_pool_tag(pool, "transaction");
    apr_pool_userdata_setn(pool, OWN_POOL_KEY, NULL, pool);
    *c = make_connection(model, pool, fd, (struct sockaddr *)&peer);
    if (!*c) {
        apr_pool_destroy(pool);
    }
    return *c ? APR_SUCCESS : APR_EAGAIN;
}

void aka_accept_release(conn_rec *c, apr_socket_t *socket)
{
    apr_os_sock_t fd = -1;
    void *pool = NULL;

    apr_pool_userdata_get(&pool, OWN_POOL_KEY, c->pool);
    if (pool) {
        apr_pool_destroy(pool);
        return;
    }
    /* If a module has swapped the socket, only its pool would close this one.
     */
    apr_os_sock_get(&fd, socket);
    if (fd >= 0) {
        apr_socket_close(socket);
    }
    ap_set_core_module_config(c->conn_config, NULL);
}
