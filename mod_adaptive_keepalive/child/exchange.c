/* SPDX-License-Identifier: Apache-2.0 */
/* To httpd, each exchange is a connection of its own, with the client's
 * addresses and a count of the requests that went before. */
#include "child/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <apr_portable.h>
#include <http_connection.h>
#include <http_core.h>
#include <scoreboard.h>

#include "common/child.h"
#include "common/hooks.h"
#include "common/sites.h"

static struct aka_exchange *current;

static APR_OPTIONAL_FN_TYPE(ap_logio_add_bytes_in) * add_bytes_in;
static APR_OPTIONAL_FN_TYPE(ap_logio_add_bytes_out) * add_bytes_out;

struct aka_exchange *aka_exchange_of(const conn_rec *c)
{
    return c == aka_child.held ? current : NULL;
}

void aka_exchange_log_bytes(const struct aka_exchange *exchange,
                            apr_off_t bytes_in, apr_off_t bytes_out)
{
    if (add_bytes_in && bytes_in != 0) {
        add_bytes_in(exchange->c, bytes_in);
    }
    if (add_bytes_out && bytes_out != 0) {
        add_bytes_out(exchange->c, bytes_out);
    }
}

/* Returns false if the time has run out. */
static bool await(int fd, short event, apr_interval_time_t timeout_us)
{
    struct pollfd wanted = {fd, event, 0};
    int timeout_ms =
        timeout_us < 0
            ? -1
            : (int)aka_min((timeout_us + AKA_MS - 1) / AKA_MS, INT32_MAX);

    return poll(&wanted, 1, timeout_ms) != 0;
}

apr_status_t aka_exchange_send(struct aka_exchange *exchange,
                               struct aka_frame *frame,
                               const struct iovec *parts, size_t count,
                               int descriptor)
{
    int error;

    if (aka_work_is_disowned()) {
        return APR_EPIPE;
    }
    frame->site = exchange->site;
    frame->taken = exchange->in.taken;
    while ((error = aka_channel_send(exchange->channel, frame, parts, count,
                                     descriptor))
           == EAGAIN) {
        await(exchange->channel, POLLOUT, -1);
    }
    return APR_FROM_OS_ERROR(error);
}

apr_status_t aka_exchange_receive(struct aka_exchange *exchange,
                                  apr_interval_time_t timeout_us,
                                  struct aka_frame *frame)
{
    struct aka_message message = {.descriptor = -1};

    while (!aka_work_is_disowned()
           && aka_channel_receive(exchange->channel, &message) == EAGAIN) {
        if (timeout_us == 0 || !await(exchange->channel, POLLIN, timeout_us)) {
            return APR_EAGAIN;
        }
    }
    exchange->in.has_drained = true;
    /* With its gateway, the client is gone. */
    *frame = (struct aka_frame){.type = AKA_FRAME_ABORT,
                                .reply.sent_bytes = exchange->out.logged_bytes};
    if (message.bytes.length >= sizeof *frame) {
        memcpy(frame, message.bytes.text, sizeof *frame);
    }
    if (frame->type == AKA_FRAME_INPUT) {
        aka_child_input_arrive(
            exchange, frame,
            (struct aka_word){message.bytes.text + sizeof *frame,
                              message.bytes.length - sizeof *frame});
    }
    else if (frame->type == AKA_FRAME_ABORT) {
        aka_child_output_fail(exchange, frame);
        exchange->in.end = exchange->in.end ? exchange->in.end : APR_ECONNRESET;
    }
    return APR_SUCCESS;
}

static void end_exchange(struct aka_exchange *exchange, struct aka_frame *end)
{
    struct aka_word memo = {NULL, 0};
    struct aka_word left = {NULL, 0};

    if (end->end.then == AKA_THEN_KEEP) {
        memo = aka_memo_write(exchange->c);
        left = aka_child_input_left(exchange);
    }
    end->type = AKA_FRAME_END;
    end->end.memo_bytes = (uint32_t)memo.length;
    aka_work_finish();
    exchange->has_ended = true;
    exchange->is_channel_whole =
        aka_exchange_send(exchange, end,
                          (struct iovec[]){{(void *)memo.text, memo.length},
                                           {(void *)left.text, left.length}},
                          2, -1)
        == APR_SUCCESS;
}

/* In the place of httpd's own hook, so after all others have declined. Under
 * mpm_itk this runs in the fork. */
static int process_connection(conn_rec *c)
{
    struct aka_exchange *exchange = aka_exchange_of(c);
    struct aka_frame end = {0};

    if (!exchange) {
        return DECLINED;
    }
    aka_request_serve(exchange, &end);
    end_exchange(exchange, &end);
    /* Closing is the gateway's. The pool still closes our descriptor. */
    ap_set_core_module_config(c->conn_config, NULL);
    return OK;
}

static apr_status_t insert_network_bucket(conn_rec *c, apr_bucket_brigade *bb,
                                          apr_socket_t *socket)
{
    (void)socket;
    if (!current || c != current->c) {
        return AP_DECLINED;
    }
    aka_child_input_insert(current, bb);
    return APR_SUCCESS;
}

bool aka_exchange_go_direct(const conn_rec *c, const char *reason)
{
    const struct aka_site *site = aka_site_of(c->base_server);

    if (atomic_exchange(&aka_gateways.slots.needs_direct[site->index], 1)) {
        return false;
    }
    aka_site_report(site, reason);
    return true;
}

/* Returns false if no request may be read. */
static bool connect_held(struct aka_exchange *exchange)
{
    const struct aka_start *start = &exchange->start;
    conn_rec *c = exchange->c;

    aka_child.held = c;
    c->keepalives = (int)start->keepalives;
    if (!aka_hooks_connect_except(c, AKA_SSL_MODULE)) {
        return false;
    }
    aka_exchange_log_bytes(exchange, start->overhead_in_bytes,
                           start->overhead_out_bytes);
    if (start->handshake.version == 0) {
        return true;
    }
    aka_child_output_start(exchange);
    if (!aka_standin_attach(exchange)) {
        ap_log_cerror(APLOG_MARK, APLOG_ERR, 0, c,
                      "AKA0055: cannot repeat the client's TLS handshake, so "
                      "its request is not run, and connections to this address "
                      "go direct until the next restart");
        aka_exchange_go_direct(c, "a TLS handshake could not be repeated");
        return false;
    }
    return true;
}

static void run_hooks(struct aka_exchange *exchange)
{
    conn_rec *c = exchange->c;

    if (exchange->start.is_direct) {
        ap_process_connection(c, ap_get_conn_socket(c));
    }
    else if (connect_held(exchange)) {
        ap_run_process_connection(c);
    }
    else {
        ap_set_core_module_config(c->conn_config, NULL);
    }
    /* Unless another module has served it, there is no socket to close. */
    ap_lingering_close(c);
}

static void open_exchange(struct aka_exchange *exchange, apr_pool_t *pool,
                          const conn_rec *model, int fd, struct aka_word rest)
{
    const struct aka_start *start = &exchange->start;
    conn_rec *c = aka_hooks_create_connection(pool, &start->local, &start->peer,
                                              model->bucket_alloc);
    apr_os_sock_info_t info = {.os_sock = &fd,
                               .local = (struct sockaddr *)&c->local_addr->sa,
                               .family = c->local_addr->family,
                               .type = SOCK_STREAM,
                               .protocol = APR_PROTO_TCP};
    apr_socket_t *socket;

    apr_os_sock_make(&socket, &info, pool);
    ap_set_core_module_config(c->conn_config, socket);
    c->id = model->id;
    c->sbh = model->sbh;
    c->current_thread = model->current_thread;
    ap_update_child_status(c->sbh, SERVER_BUSY_READ, NULL);
    exchange->c = c;
    exchange->apr_socket = socket;
    exchange->site = aka_site_of(c->base_server)->index;
    aka_memo_read(exchange->c, (struct aka_word){rest.text, start->memo_bytes});
    aka_child_input_start(exchange, rest.text + start->memo_bytes,
                          rest.length - start->memo_bytes);
}

bool aka_exchange_run(apr_pool_t *pool, const conn_rec *model, int channel,
                      const struct aka_start *start, struct aka_word rest,
                      int descriptor)
{
    struct aka_exchange *exchange = apr_palloc(pool, sizeof *exchange);
    struct aka_frame end = {.end.then = AKA_THEN_DROP};
    /* Under TLS, modules that poll the connection's socket get the channel. */
    int fd = start->handshake.version ? fcntl(channel, F_DUPFD_CLOEXEC, 0)
                                      : descriptor;
    bool is_whole;

    *exchange = (struct aka_exchange){
        .start = *start, .channel = channel, .socket = descriptor};
    if (fd < 0) {
        /* A script has used up this child's descriptors. */
        aka_work_retire();
        end.end.then = AKA_THEN_RETRY;
        end_exchange(exchange, &end);
        return false;
    }
    open_exchange(exchange, pool, model, fd, rest);
    current = exchange;
    run_hooks(exchange);
    if (!exchange->has_ended && !aka_gateways.forks_per_request) {
        end_exchange(exchange, &end);
    }
    is_whole = exchange->is_channel_whole;
    apr_pool_clear(pool);
    current = NULL;
    aka_child.held = NULL;
    return is_whole;
}

static void retrieve_functions(void)
{
    add_bytes_in = APR_RETRIEVE_OPTIONAL_FN(ap_logio_add_bytes_in);
    add_bytes_out = APR_RETRIEVE_OPTIONAL_FN(ap_logio_add_bytes_out);
}

void aka_exchange_register(void)
{
    ap_hook_optional_fn_retrieve(retrieve_functions, NULL, NULL,
                                 APR_HOOK_MIDDLE);
    ap_hook_process_connection(process_connection, NULL, NULL,
                               APR_HOOK_REALLY_LAST - 1);
    ap_hook_insert_network_bucket(insert_network_bucket, NULL, NULL,
                                  APR_HOOK_MIDDLE);
    aka_request_register();
    aka_child_output_register();
    aka_standin_register();
    aka_renegotiation_register();
}
