/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the keep-alive wait of httpd's prefork and worker MPMs.
 *
 * From libc calls alone it looks like a wait for a TLS handshake or a body.
 * But just before it, httpd sets APR_INCOMPLETE_READ and then a timeout on the
 * socket: the marker. The poll that follows is idle if nothing of the next
 * request has been read, which httpd has just checked with a read that found
 * nothing. The linger sets the same marker, but after a shutdown. */
#include <dlfcn.h>

#include "aka/os/clock.h"
#include "aka/os/socket.h"
#include "fds.h"
#include "plaintext.h"
#include "real.h"

/* From ap_mpm.h, and fixed for all of 2.4. */
#define MPMQ_IS_THREADED 2
#define MPMQ_MAX_THREADS 6
#define MPMQ_MAX_DAEMONS 12
#define MPMQ_MPM_STATE 13
#define MPMQ_IS_ASYNC 14
#define MPMQ_STOPPING 2

/* The longest stock timeout seen stands for this long, as the server may have
 * several, and a restart may change them. */
#define CEILING_VALID_US (10 * AKA_SECOND)

static const struct aka_state *const state = &aka_shim.process.state;
static int (*mpm_query)(int query, int *answer);
static void *(*find_linked_module)(const char *name);
static const int *listen_buckets;

/* The connection that this thread last read from. A worker serves one at a
 * time, and OpenSSL cannot say which, as mod_ssl gives it no descriptor. */
static _Thread_local int serving_fd __attribute__((tls_model("initial-exec"))) =
    -1;

static void on_plaintext(const void *bytes, size_t length)
{
    struct aka_shim_conn *conn = aka_fd_lock(serving_fd);

    if (!conn) {
        return;
    }
    if (conn->is_encrypted) {
        conn->view.httpd.sees_plaintext = true;
        if (!aka_idle_is_over(conn)
            && !aka_connection_has_responded(&conn->core)) {
            aka_connection_enter(&conn->core, AKA_READING);
        }
        aka_requests_feed(&conn->view.httpd.requests, bytes, length);
    }
    aka_fd_unlock(conn);
}

static uint32_t ask_mpm(int query)
{
    int answer = 0;

    return mpm_query(query, &answer) == 0 && answer > 0 ? (uint32_t)answer : 0;
}

static bool is_stopping(void)
{
    return ask_mpm(MPMQ_MPM_STATE) == MPMQ_STOPPING;
}

static enum aka_inactive survey(struct aka_process_options *options)
{
    uint32_t workers = ask_mpm(MPMQ_MAX_DAEMONS)
                       * (uint32_t)aka_max(ask_mpm(MPMQ_MAX_THREADS), 1);
    uint32_t buckets =
        (uint32_t)aka_max(listen_buckets ? *listen_buckets : 1, 1);
    bool is_async = ask_mpm(MPMQ_IS_ASYNC);

    aka_state_describe(state, AKA_VARIANT_SHIM,
                       is_async                    ? AKA_MODEL_EVENT
                       : ask_mpm(MPMQ_IS_THREADED) ? AKA_MODEL_WORKER
                                                   : AKA_MODEL_PREFORK,
                       workers);
    options->is_stopping = is_stopping;
    options->capacity = workers / buckets;
    options->checks_by_clock = buckets > 1;
    if (find_linked_module("mod_adaptive_keepalive.c")) {
        return AKA_INACTIVE_MODULE;
    }
    if (is_async) {
        return AKA_INACTIVE_EVENT_MPM;
    }
    if (find_linked_module("mpm_itk.c")) {
        return AKA_INACTIVE_FORKS;
    }
    if (aka_shim.settings.mode != AKA_MODE_OFF) {
        aka_plaintext_follow(find_linked_module("mod_ssl.c"), on_plaintext);
    }
    return AKA_ACTIVE;
}

static void on_read(struct aka_shim_conn *conn, const void *bytes,
                    size_t length)
{
    struct aka_httpd_view *view = &conn->view.httpd;

    /* The marked wait is over, so these bytes begin a request. */
    if (view->timeout_us != 0 && length > 0) {
        aka_requests_restart(&view->requests);
        view->timeout_us = 0;
    }
    view->drained = length == 0;
    aka_tls_feed(&view->tls, bytes, length);
    conn->is_encrypted = view->tls.begun;
    serving_fd = conn->fd;
    if (!conn->is_encrypted) {
        aka_requests_feed(&view->requests, bytes, length);
    }
    else if (!view->sees_plaintext && !aka_idle_is_over(conn)
             && !aka_connection_has_responded(&conn->core)) {
        aka_connection_enter(&conn->core,
                             view->tls.has_keys ? AKA_SILENT : AKA_HANDSHAKE);
    }
}

void aka_httpd_marked(int fd, aka_us timeout_us)
{
    struct aka_shim_conn *conn = aka_fd_lock(fd);
    struct aka_httpd_view *view;

    if (!conn) {
        return;
    }
    view = &conn->view.httpd;
    if (view->drained
        && (aka_tls_is_absent(&view->tls) || aka_tls_at_boundary(&view->tls))) {
        view->timeout_us = timeout_us;
    }
    aka_fd_unlock(conn);
}

/* APR rounds the timeout to milliseconds, up or down by version. */
static bool is_idle(const struct aka_shim_conn *conn, aka_us timeout_us)
{
    aka_us marked_us = conn->view.httpd.timeout_us;

    return marked_us > 0 && timeout_us > marked_us - AKA_MS
           && timeout_us < marked_us + AKA_MS;
}

static void note_ceiling(aka_us ceiling_us, aka_us now_us)
{
    static _Atomic aka_us seen_us;

    if (ceiling_us >= aka_state_ceiling_us(state)
        || aka_since(AKA_LOAD(&seen_us), now_us) > CEILING_VALID_US) {
        AKA_STORE(&seen_us, now_us);
        aka_state_set_ceiling(state, ceiling_us);
    }
}

static bool may_skip_linger(const struct aka_shim_conn *conn)
{
    return aka_connection_is_ours(&conn->core)
           && !aka_socket_has_unacknowledged(conn->fd);
}

/* To httpd, a result of 0 is its own timeout come early. */
static int wait_idle(struct aka_shim_conn *conn, const struct aka_call *call)
{
    struct aka_httpd_view *view = &conn->view.httpd;
    aka_us now_us = aka_now_us();
    enum aka_poll_result outcome;
    int result;

    /* A wait that a signal interrupted goes on where it was. */
    if (aka_connection_state(&conn->core) != AKA_IDLE) {
        note_ceiling(call->timeout_us, now_us);
        aka_idle_begin(conn, call->timeout_us, now_us);
        view->until_us = now_us + call->timeout_us;
    }
    outcome = aka_idle_wait(conn, call, view->until_us, &now_us, &result);
    if (result != 0) {
        return result;
    }
    aka_idle_end(conn,
                 outcome == AKA_POLL_CLOSE ? AKA_END_EARLY : AKA_END_TIMEOUT);
    if (may_skip_linger(conn)) {
        aka_connection_count(&conn->core, AKA_COUNT_LINGERS_SKIPPED, 1);
        aka_connection_enter(&conn->core, AKA_ENDED);
    }
    return 0;
}

static bool on_wait(struct aka_shim_conn *conn, const struct aka_call *call,
                    int *result)
{
    /* The lingering close: it takes in what has come, and waits for no more. */
    if (aka_connection_state(&conn->core) == AKA_ENDED) {
        *result = REAL(poll)(call->fds, call->count, 0);
        return true;
    }
    if (aka_idle_is_over(conn) || aka_fd_was_disturbed(conn)
        || !is_idle(conn, call->timeout_us)) {
        return false;
    }
    *result = wait_idle(conn, call);
    return true;
}

static unsigned traits(const struct aka_shim_conn *conn)
{
    const struct aka_httpd_view *view = &conn->view.httpd;

    return conn->is_encrypted && !view->sees_plaintext
               ? AKA_TRAIT_OPAQUE
               : aka_requests_traits(&view->requests);
}

const struct aka_recogniser *aka_httpd_recogniser(void)
{
    static const struct aka_recogniser recogniser = {
        .survey = survey, .read = on_read, .wait = on_wait, .traits = traits};

    mpm_query =
        (int (*)(int, int *))aka_find_function(RTLD_DEFAULT, "ap_mpm_query");
    find_linked_module = (void *(*)(const char *))aka_find_function(
        RTLD_DEFAULT, "ap_find_linked_module");
    if (!mpm_query || !find_linked_module) {
        return NULL;
    }
    listen_buckets = dlsym(RTLD_DEFAULT, "ap_num_listen_buckets");
    return &recogniser;
}
