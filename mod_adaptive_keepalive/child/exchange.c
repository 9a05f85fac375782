/* SPDX-License-Identifier: Apache-2.0 */
/* To httpd, each exchange is a connection of its own, with the client's
 * addresses and a count of the requests that went before. */
#include "child/exchange.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ap_listen.h>
#include <apr_portable.h>
#include <http_connection.h>
#include <http_core.h>
#include <scoreboard.h>

#include "aka/os/clock.h"
#include "common/child.h"
#include "common/endpoint.h"
#include "common/hooks.h"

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

bool aka_await(int fd, short event, apr_interval_time_t timeout_us)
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
    frame->vhost = exchange->vhost;
    frame->taken = exchange->in.taken;
    frame->is_tunnel = exchange->out.is_tunnel;
    while ((error = aka_channel_send(exchange->channel, frame, parts, count,
                                     descriptor))
           == EAGAIN) {
        aka_await(exchange->channel, POLLOUT, -1);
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
        if (timeout_us == 0
            || !aka_await(exchange->channel, POLLIN, timeout_us)) {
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
            (struct aka_str){message.bytes.text + sizeof *frame,
                             message.bytes.length - sizeof *frame});
    }
    else if (frame->type == AKA_FRAME_ABORT) {
        aka_child_output_fail(exchange, frame);
        if (!exchange->in.end && !frame->reply.has_input) {
            exchange->in.end = APR_ECONNRESET;
        }
    }
    return APR_SUCCESS;
}

static void end_exchange(struct aka_exchange *exchange, struct aka_frame *end)
{
    struct aka_str memo = {NULL, 0};
    struct aka_str left = {NULL, 0};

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

bool aka_exchange_is_cancelled(int channel, const struct aka_start *start)
{
    struct aka_frame next = {0};

    return aka_now_us() - start->sent_us >= AKA_CANCEL_US
           && recv(channel, &next, sizeof next, MSG_PEEK | MSG_DONTWAIT) > 0
           && next.type == AKA_FRAME_CANCEL;
}

/* `rest` is what follows the struct in a START. */
static void take_rest(struct aka_exchange *exchange, struct aka_str rest)
{
    size_t memo_bytes = exchange->start.memo_bytes;

    aka_memo_read(exchange->c, (struct aka_str){rest.text, memo_bytes});
    aka_child_input_start(exchange, (struct aka_str){rest.text + memo_bytes,
                                                     rest.length - memo_bytes});
}

/* The first hook in mpm_itk's fork. The child itself never reads a request, so
 * one tenant's fork inherits nothing of another's. */
static int read_start(conn_rec *c)
{
    struct aka_exchange *exchange = current;
    struct aka_message message;

    if (!exchange || c != exchange->c || !exchange->is_unread) {
        return DECLINED;
    }
    exchange->is_unread = false;
    aka_channel_receive(exchange->channel, &message);
    aka_close(&message.descriptor);
    if (message.bytes.length < AKA_START_BYTES
        || aka_exchange_is_cancelled(exchange->channel, &exchange->start)) {
        end_exchange(exchange, &(struct aka_frame){.end.then = AKA_THEN_RETRY});
        _exit(0);
    }
    take_rest(exchange,
              (struct aka_str){message.bytes.text + AKA_START_BYTES,
                               message.bytes.length - AKA_START_BYTES});
    return DECLINED;
}

static bool is_listened_on(const apr_sockaddr_t *local)
{
    for (const ap_listen_rec *each = ap_listeners; each; each = each->next) {
        if (each->bind_addr->port == local->port
            && (apr_sockaddr_is_wildcard(each->bind_addr)
                || apr_sockaddr_equal(each->bind_addr, local))) {
            return true;
        }
    }
    return false;
}

/* For a connection from an earlier generation's gateway: whether ours would
 * have taken it so. One that is direct now becomes so, if nothing is in the
 * way. */
static bool admit(struct aka_exchange *exchange)
{
    struct aka_start *start = &exchange->start;
    const struct aka_endpoint *endpoint = aka_endpoint_of(exchange->c);

    if (!is_listened_on(exchange->c->local_addr)) {
        return false;
    }
    if (start->is_direct) {
        return true;
    }
    if (endpoint->vhost->is_tls != (start->handshake.version != 0)) {
        return false;
    }
    start->is_direct = endpoint->is_direct;
    return !start->is_direct || start->has_socket;
}

/* Returns false if no request may be read. */
static bool connect_held(struct aka_exchange *exchange, bool is_inherited)
{
    const struct aka_start *start = &exchange->start;
    conn_rec *c = exchange->c;

    aka_child.held = c;
    c->keepalives = (int)start->keepalives;
    if (!aka_hooks_connect_except(c, AKA_SSL_MODULE)
        || (is_inherited
            && aka_hooks_expect_proxy_header(c) != (start->proxy_bytes > 0))) {
        return false;
    }
    aka_exchange_log_bytes(exchange, start->overhead_in_bytes,
                           start->overhead_out_bytes);
    if (!start->has_socket) {
        aka_child_output_start(exchange);
    }
    if (start->handshake.version == 0) {
        return true;
    }
    if (!aka_standin_attach(exchange)) {
        ap_log_cerror(
            APLOG_MARK, APLOG_ERR, 0, c,
            "AKA0055: cannot show mod_ssl the client's TLS handshake, "
            "so its request is not run, and connections to this "
            "address go direct until the next restart");
        aka_endpoint_send_all_direct(c,
                                     "mod_ssl could not be shown a handshake");
        return false;
    }
    return !is_inherited || aka_standin_is_allowed(exchange);
}

static void run_hooks(struct aka_exchange *exchange)
{
    bool is_inherited = exchange->start.generation != aka_gateways.generation;
    bool is_admitted = !is_inherited || admit(exchange);
    conn_rec *c = exchange->c;

    if (is_admitted && exchange->start.is_direct) {
        ap_process_connection(c, ap_get_conn_socket(c));
    }
    else if (is_admitted && connect_held(exchange, is_inherited)) {
        ap_run_process_connection(c);
    }
    else {
        ap_set_core_module_config(c->conn_config, NULL);
        end_exchange(exchange,
                     &(struct aka_frame){.end.then = AKA_THEN_REFUSE});
    }
    /* Unless another module has served it, there is no socket to close. */
    ap_lingering_close(c);
}

static void open_exchange(struct aka_exchange *exchange, apr_pool_t *pool,
                          const conn_rec *model, int fd)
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
    exchange->vhost = aka_vhost_info_of(c->base_server)->index;
    exchange->in.arrived = apr_brigade_create(pool, c->bucket_alloc);
}

bool aka_exchange_run(apr_pool_t *pool, const conn_rec *model, int channel,
                      const struct aka_start *start, struct aka_str rest,
                      int descriptor)
{
    struct aka_exchange *exchange = apr_palloc(pool, sizeof *exchange);
    struct aka_frame end = {.end.then = AKA_THEN_DROP};
    /* Modules that poll the connection's socket get the channel instead. */
    int fd =
        start->has_socket ? descriptor : fcntl(channel, F_DUPFD_CLOEXEC, 0);
    bool is_whole;

    *exchange =
        (struct aka_exchange){.start = *start,
                              .channel = channel,
                              .socket = descriptor,
                              .out.forks_file = -1,
                              .is_unread = aka_gateways.forks_per_request};
    if (fd < 0) {
        /* A script has used up this child's descriptors. */
        aka_work_retire();
        end.end.then = AKA_THEN_RETRY;
        end_exchange(exchange, &end);
        return false;
    }
    open_exchange(exchange, pool, model, fd);
    if (!exchange->is_unread) {
        take_rest(exchange, rest);
    }
    current = exchange;
    run_hooks(exchange);
    if (exchange->is_unread) {
        /* If the fork has failed, the gateway must not try again and again. */
        recv(channel, NULL, 0, MSG_DONTWAIT);
    }
    else if (!exchange->has_ended) {
        end_exchange(exchange, &end);
    }
    is_whole = exchange->is_channel_whole;
    aka_close(&exchange->out.forks_file);
    apr_pool_clear(pool);
    current = NULL;
    aka_child.held = NULL;
    return is_whole;
}

void aka_exchange_prepare_fork(void)
{
    if (current && !current->is_unread && !current->start.has_socket
        && current->out.forks_file < 0) {
        current->out.forks_file = memfd_create("aka-forks", MFD_CLOEXEC);
    }
}

/* The number stays taken, since httpd will still close it. */
void aka_exchange_disown(void)
{
    apr_os_sock_t fd = -1;
    int dead;

    if (!current) {
        return;
    }
    /* What was kept back is the original's to send. */
    current->out.gathered = 0;
    if (current->start.has_socket && current->out.filter) {
        current->out.filter->ctx = NULL;
    }
    if (current->start.has_socket
        || apr_os_sock_get(&fd, current->apr_socket) != APR_SUCCESS || fd < 0) {
        return;
    }
    close(fd);
    dead = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (dead >= 0 && dead != fd) {
        dup3(dead, fd, O_CLOEXEC);
        close(dead);
    }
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
    /* mpm_itk's own is really first. */
    ap_hook_process_connection(read_start, NULL, NULL,
                               APR_HOOK_REALLY_FIRST + 1);
    ap_hook_process_connection(process_connection, NULL, NULL,
                               APR_HOOK_REALLY_LAST - 1);
    ap_hook_insert_network_bucket(insert_network_bucket, NULL, NULL,
                                  APR_HOOK_MIDDLE);
    aka_request_register();
    aka_queued_register();
    aka_child_output_register();
    aka_standin_register();
    aka_renegotiation_register();
}
