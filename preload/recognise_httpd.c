/* Finds the keep-alive wait of httpd's prefork and worker MPMs.
 *
 * From libc calls alone it looks like a wait for a TLS handshake or a body.
 * But just before it, httpd sets APR_INCOMPLETE_READ and then a timeout on the
 * socket: the marker. The poll that follows is idle if nothing of the next
 * request has been read, which httpd has just checked with a read that found
 * nothing. The linger sets the same marker, but after a shutdown. */
#include <dlfcn.h>

#include "fds.h"
#include "real.h"

/* From ap_mpm.h, and fixed for all of 2.4. */
#define MPMQ_MAX_THREADS 6
#define MPMQ_MAX_DAEMONS 12
#define MPMQ_IS_ASYNC 14

static int (*mpm_query)(int query, int *answer);
static void *(*find_linked_module)(const char *name);
static const int *listen_buckets;

static uint32_t ask_mpm(int query)
{
    int answer = 0;

    return mpm_query(query, &answer) == 0 && answer > 0 ? (uint32_t)answer : 0;
}

static enum aka_inactive survey(uint32_t *pool_capacity)
{
    struct aka_header *header = aka_shim.host.state.header;
    uint32_t workers = ask_mpm(MPMQ_MAX_DAEMONS)
                       * (uint32_t)aka_max(ask_mpm(MPMQ_MAX_THREADS), 1);
    bool is_async = ask_mpm(MPMQ_IS_ASYNC);

    AKA_STORE(&header->capacity, workers);
    AKA_STORE(&header->model, is_async ? AKA_MODEL_EVENT : AKA_MODEL_BLOCKING);
    *pool_capacity =
        workers / (uint32_t)aka_max(listen_buckets ? *listen_buckets : 1, 1);
    if (find_linked_module("mod_adaptive_keepalive.c")) {
        return AKA_INACTIVE_MODULE;
    }
    return is_async ? AKA_INACTIVE_EVENT_MPM : AKA_ACTIVE;
}

static void on_read(struct aka_conn *conn, const void *bytes, size_t length)
{
    struct aka_httpd_view *view = &conn->view.httpd;

    /* The marked wait is over, so these bytes begin a request. */
    if (view->timeout_us != 0 && length > 0) {
        view->requests = (struct aka_requests){0};
        view->timeout_us = 0;
    }
    view->drained = length == 0;
    aka_tls_feed(&view->tls, bytes, length);
    if (aka_tls_is_absent(&view->tls)) {
        aka_requests_feed(&view->requests, bytes, length);
    }
}

void aka_httpd_marked(int fd, aka_us timeout_us)
{
    struct aka_conn *conn = aka_fd_hold(fd);
    struct aka_httpd_view *view;

    if (!conn) {
        return;
    }
    view = &conn->view.httpd;
    if (view->drained
        && (aka_tls_is_absent(&view->tls) || aka_tls_at_boundary(&view->tls))) {
        view->timeout_us = timeout_us;
    }
    aka_fd_release(conn);
}

/* APR rounds the timeout to milliseconds, up or down by version. */
static bool is_idle(const struct aka_conn *conn, aka_us timeout_us)
{
    aka_us marked_us = conn->view.httpd.timeout_us;

    return marked_us > 0 && timeout_us > marked_us - AKA_MS
           && timeout_us < marked_us + AKA_MS;
}

static unsigned traits(const struct aka_conn *conn)
{
    const struct aka_httpd_view *view = &conn->view.httpd;

    return aka_tls_is_absent(&view->tls) ? aka_requests_traits(&view->requests)
                                         : AKA_TRAIT_OPAQUE;
}

const struct aka_recogniser *aka_httpd_recogniser(void)
{
    static const struct aka_recogniser recogniser = {survey, on_read, is_idle,
                                                     traits};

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
