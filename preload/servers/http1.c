/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the keep-alive wait of any server that blocks on a connection.
 *
 * A wait for input is idle when the HTTP/1 framing says that every request has
 * been answered. It may be one of many short slices, and a server that is told
 * of a timeout would only start the next. So to end it, the connection is made
 * to look as if the client had closed it. */
#include "aka/os/clock.h"
#include "fds.h"
#include "real.h"

static const struct aka_state *const state = &aka_shim.process.state;

static enum aka_inactive survey(struct aka_process_options *options)
{
    options->checks_by_clock = true;
    aka_state_describe(state, AKA_VARIANT_SHIM, AKA_MODEL_HTTP1, 0);
    return AKA_ACTIVE;
}

static void give_up_if_lost(struct aka_shim_conn *conn)
{
    if (aka_framing_state(&conn->view.http1.framing) == AKA_FRAMING_LOST
        || aka_fd_was_disturbed(conn)) {
        aka_conn_give_up(conn);
    }
}

static void on_read(struct aka_shim_conn *conn, const void *bytes,
                    size_t length)
{
    struct aka_http1_view *view = &conn->view.http1;

    view->seen.in += length;
    aka_framing_read(&view->framing, bytes, length);
    give_up_if_lost(conn);
}

static void on_write(struct aka_shim_conn *conn, const void *bytes,
                     size_t length)
{
    struct aka_http1_view *view = &conn->view.http1;

    view->seen.out += length;
    if (bytes) {
        aka_framing_wrote(&view->framing, bytes, length);
    }
    else {
        aka_framing_wrote_unseen(&view->framing, length);
    }
    give_up_if_lost(conn);
}

/* The core counts one response for each wait, but there need not be a wait
 * after each. */
static void count_unwaited(struct aka_shim_conn *conn)
{
    struct aka_http1_view *view = &conn->view.http1;
    uint32_t fresh = view->framing.responses - view->counted;

    if (fresh > 1) {
        aka_connection_count(&conn->core, AKA_COUNT_REQUESTS, fresh - 1);
    }
    view->counted = view->framing.responses;
}

/* A connection that was answered unseen never looked idle, so only now can it
 * be counted. The 1 is a FIN. */
static void on_close(struct aka_shim_conn *conn)
{
    if (conn->is_given_up) {
        return;
    }
    count_unwaited(conn);
    if (aka_byte_count_of(conn->fd).out > conn->view.http1.seen.out + 1) {
        aka_conn_give_up(conn);
    }
}

/* The server's timeout is not known, but it is no less than any wait. */
static aka_us raise_ceiling(aka_us waited_us)
{
    aka_us ceiling_us =
        aka_clamp(aka_max(aka_state_ceiling_us(state), waited_us),
                  AKA_ASSUMED_CEILING_US, AKA_DURATION_MAX);

    aka_state_set_ceiling(state, ceiling_us);
    return ceiling_us;
}

/* Returns false if bytes have crossed that the framing has not seen. */
static bool hang_up(struct aka_shim_conn *conn)
{
    const struct aka_byte_count *seen = &conn->view.http1.seen;
    struct aka_byte_count real = aka_byte_count_of(conn->fd);

    if (real.in != seen->in || real.out != seen->out
        || aka_fd_was_disturbed(conn)) {
        return false;
    }
    aka_conn_hang_up(conn);
    return true;
}

/* Ends the connection if it may, and then makes the rest of the real wait. */
static int make_way(struct aka_shim_conn *conn, const struct aka_call *call,
                    aka_us until_us, aka_us now_us)
{
    struct timespec left = aka_timespec(aka_max(until_us - now_us, 0));
    struct pollfd input = {conn->fd, POLLIN, 0};

    /* Bytes that came just now are unseen too, but are about to be read. */
    if (!hang_up(conn) && REAL(poll)(&input, 1, 0) <= 0) {
        aka_conn_give_up(conn);
    }
    return REAL(ppoll)(call->fds, call->count,
                       until_us == AKA_NEVER ? NULL : &left, call->mask);
}

static int wait_idle(struct aka_shim_conn *conn, const struct aka_call *call)
{
    bool is_timed = call->timeout_us != AKA_NEVER;
    aka_us now_us = aka_now_us();
    aka_us until_us = is_timed ? now_us + call->timeout_us : AKA_NEVER;
    enum aka_poll_result outcome;
    int result;

    if (aka_connection_state(&conn->core) != AKA_IDLE) {
        count_unwaited(conn);
        aka_idle_begin(conn, raise_ceiling(is_timed ? call->timeout_us : 0),
                       now_us);
    }
    outcome = aka_idle_wait(conn, call, until_us, &now_us, &result);
    if (outcome == AKA_POLL_CLOSE) {
        return make_way(conn, call, until_us, now_us);
    }
    /* Whole seconds only, or lateness would pass for a longer timeout. */
    raise_ceiling((now_us - aka_connection_started_us(&conn->core)) / AKA_SECOND
                  * AKA_SECOND);
    return result;
}

static bool on_wait(struct aka_shim_conn *conn, const struct aka_call *call,
                    int *result)
{
    if (aka_idle_is_over(conn)) {
        return false;
    }
    give_up_if_lost(conn);
    if (conn->is_given_up
        || aka_framing_state(&conn->view.http1.framing) != AKA_FRAMING_IDLE) {
        return false;
    }
    *result = wait_idle(conn, call);
    return true;
}

static unsigned traits(const struct aka_shim_conn *conn)
{
    return aka_framing_traits(&conn->view.http1.framing);
}

const struct aka_recogniser *aka_http1_recogniser(void)
{
    static const struct aka_recogniser recogniser = {.needs_every_call = true,
                                                     .survey = survey,
                                                     .read = on_read,
                                                     .wrote = on_write,
                                                     .closing = on_close,
                                                     .wait = on_wait,
                                                     .traits = traits};

    return &recogniser;
}
