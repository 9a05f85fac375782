/* SPDX-License-Identifier: Apache-2.0 */
/* Notes each request for the top lists, on every MPM, from its head until its
 * worker is done with it. */
#include "top.h"

#include <unistd.h>

#include <http_protocol.h>
#include <http_request.h>
#include <util_filter.h>

#include "aka/os/clock.h"
#include "aka/state/notes.h"
#include "direct/connection.h"

/* Below all that makes or paces content, so what is left is the client. */
#define FILTER_TYPE (AP_FTYPE_CONNECTION - 1)

struct noted {
    const server_rec *server; /* NULL once the request has been counted */
    const struct aka_worker *worker;
    struct aka_worker borrowed;
    struct aka_note note;
};

static ap_filter_rec_t *input_filter;
static ap_filter_rec_t *output_filter;
static pid_t child_pid;

static apr_status_t end_note(void *data)
{
    struct noted *noted = data;
    const struct aka_state *state = &aka_child.process.state;

    if (noted->server) {
        uint32_t index = aka_vhosts_usage_index(noted->server);
        aka_us now_us = aka_now_us();

        aka_state_add_usage(state, index, AKA_USAGE_REQUESTS, 1);
        aka_state_add_usage(state, index, AKA_USAGE_WORKER_US,
                            (uint64_t)(now_us - noted->note.stamp_us));
        aka_note_end(state, noted->worker, &noted->note, now_us);
        aka_worker_release(&noted->borrowed);
    }
    noted->server = NULL;
    noted->worker = NULL;
    return APR_SUCCESS;
}

static void set_on_client(struct noted *noted, bool is_on_client)
{
    aka_note_set_flags(noted->worker, &noted->note,
                       (noted->note.flags & ~(uint32_t)AKA_NOTE_ON_CLIENT)
                           | (is_on_client ? AKA_NOTE_ON_CLIENT : 0));
}

static apr_status_t read_from_client(ap_filter_t *f, apr_bucket_brigade *bb,
                                     ap_input_mode_t mode,
                                     apr_read_type_e block, apr_off_t bytes)
{
    struct noted *noted = f->ctx;
    apr_status_t status;

    set_on_client(noted, true);
    status = ap_get_brigade(f->next, bb, mode, block, bytes);
    set_on_client(noted, false);
    return status;
}

/* What is left of a response after its end is the client's to take. Under event
 * and over HTTP/2 that holds no worker. */
static apr_status_t write_to_client(ap_filter_t *f, apr_bucket_brigade *bb)
{
    struct noted *noted = f->ctx;
    bool is_last =
        !APR_BRIGADE_EMPTY(bb) && APR_BUCKET_IS_EOS(APR_BRIGADE_LAST(bb));
    apr_status_t status;

    set_on_client(noted, true);
    status = ap_pass_brigade(f->next, bb);
    set_on_client(noted, is_last);
    if (is_last
        && (aka_child.mpm == AKA_MPM_EVENT
            || f->r->proto_num >= HTTP_VERSION(2, 0))) {
        end_note(noted);
    }
    return status;
}

static struct aka_str str_of(const char *text)
{
    return (struct aka_str){text, text ? strlen(text) : 0};
}

/* mod_remoteip leaves in the header the hops that it has not gone past. */
static bool is_via_proxy(const request_rec *r)
{
    const char *hops = apr_table_get(r->headers_in, "X-Forwarded-For");

    if (r->useragent_addr != r->connection->client_addr) {
        return hops && !strstr(hops, r->useragent_ip);
    }
    return hops || apr_table_get(r->headers_in, "X-Real-IP")
           || apr_table_get(r->headers_in, "Forwarded")
           || apr_table_get(r->headers_in, "Via");
}

static const struct aka_worker *find_worker(const conn_rec *c,
                                            struct aka_worker *borrowed)
{
    const struct aka_direct *conn = aka_direct_of(c);

    if (aka_child.mpm == AKA_MPM_PREFORK) {
        return &aka_child.worker;
    }
    if (aka_child.mpm == AKA_MPM_WORKER && conn) {
        return &conn->thread;
    }
    aka_worker_borrow(borrowed, &aka_child.process.group);
    return borrowed;
}

static int begin_note(request_rec *r)
{
    struct aka_request request = {
        str_of(r->method), str_of(r->hostname), str_of(r->unparsed_uri), {{0}}};
    struct noted *noted;

    if (!aka_child.is_serving || r->prev) {
        return DECLINED;
    }
    noted = apr_palloc(r->pool, sizeof *noted);
    noted->server = r->server;
    noted->borrowed = (struct aka_worker){0};
    noted->worker = find_worker(r->connection, &noted->borrowed);
    aka_address_from(&request.client,
                     (const struct sockaddr *)&r->useragent_addr->sa);
    aka_note_init(&noted->note, &request, aka_now_us());
    noted->note.flags = is_via_proxy(r) ? AKA_NOTE_VIA_PROXY : 0;
    noted->note.pid = aka_child.is_fork ? getpid() : child_pid;
    aka_note_begin(noted->worker, &noted->note);
    ap_set_module_config(r->request_config, &adaptive_keepalive_module, noted);
    apr_pool_cleanup_register(r->pool, noted, end_note, apr_pool_cleanup_null);
    ap_add_output_filter_handle(output_filter, noted, r, r->connection);
    if (r->method_number != M_GET) {
        ap_add_input_filter_handle(input_filter, noted, r, r->connection);
    }
    return DECLINED;
}

static int note_backend(request_rec *r)
{
    const request_rec *first = r;
    struct noted *noted;

    while (first->prev) {
        first = first->prev;
    }
    noted =
        ap_get_module_config(first->request_config, &adaptive_keepalive_module);
    if (noted
        && (r->proxyreq
            || (r->handler
                && strncmp(r->handler, "proxy:", strlen("proxy:")) == 0))) {
        noted->note.flags |= AKA_NOTE_ON_BACKEND;
        set_on_client(noted, false);
    }
    return DECLINED;
}

static void child_init(apr_pool_t *pchild, server_rec *s)
{
    (void)pchild;
    (void)s;
    child_pid = getpid();
}

void aka_top_register(void)
{
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_MIDDLE);
    input_filter = ap_register_input_filter("AKA_TOP_IN", read_from_client,
                                            NULL, FILTER_TYPE);
    output_filter = ap_register_output_filter("AKA_TOP_OUT", write_to_client,
                                              NULL, FILTER_TYPE);
    /* After mod_remoteip, which has then found the client's address. */
    ap_hook_post_read_request(begin_note, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_handler(note_backend, NULL, NULL, APR_HOOK_REALLY_FIRST);
}
