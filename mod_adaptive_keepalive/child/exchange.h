/* SPDX-License-Identifier: Apache-2.0 */
/* A child's side of the gateway. An exchange is what it does between a START
 * and its END: one request, unless the connection needs to keep its child. */
#ifndef AKA_CHILD_EXCHANGE_H
#define AKA_CHILD_EXCHANGE_H

#include "common/module.h"

#include <util_filter.h>

#include "common/channel.h"
#include "common/vhost_info.h"

struct aka_exchange {
    struct aka_start start;
    conn_rec *c;
    int channel;
    int socket; /* the client's, or -1 if the gateway relays its bytes */
    apr_socket_t *apr_socket; /* that, or else the channel */
    struct aka_standin *standin;

    /* Of the request under way. */
    uint32_t vhost;
    bool is_over; /* its response has ended */
    bool was_let_go;
    bool may_be_duplex; /* it is chunked, and the gateway has not been told */
    unsigned traits;
    const request_rec *r;
    aka_us promised_us; /* 0 until its response has begun */

    bool has_refused_subrequest;

    bool is_unread; /* its START: only mpm_itk's fork may see that */
    bool keeps_child;
    bool has_ended;
    bool is_channel_whole; /* so the gateway has been told of the end */

    struct {
        apr_bucket_brigade *unread;  /* the core input filter's own */
        apr_bucket_brigade *arrived; /* and what it has yet to be given */
        uint64_t taken;
        bool has_asked;
        bool has_drained; /* the channel, since it was last made readable */
        apr_status_t end; /* what follows the last byte, once that is known */
    } in;

    struct {
        const struct aka_stage *stage; /* or NULL */
        aka_us started_us;             /* at the first wait; 0 before it */
        int64_t bytes;
    } timer;

    struct {
        ap_filter_t *filter;
        size_t gathered;
        int64_t credit_bytes;
        int64_t logged_bytes; /* of those left to the gateway */
        bool is_relayed;      /* the gateway may have some still to send */
        bool has_waited;
        bool is_tunnel;            /* which leaves it to the filters to flush */
        const char *tunnel_status; /* that would make it one, or NULL */
        apr_status_t failure;
        int forks_file;     /* what a script's forks have written, or -1 */
        off_t forks_offset; /* up to which that has been sent */
    } out;
};

/* work.c: the child's loop. */
void aka_work_register(void);

/* Tells the gateways that this child can take another request, if it can. */
void aka_work_finish(void);

/* Makes it exit after this exchange. */
void aka_work_retire(void);

/* Whether this process is a script's fork, which has no gateway. */
bool aka_work_is_disowned(void);

/* exchange.c: one exchange, made to look like the client's connection. */
void aka_exchange_register(void);

/* Whether the gateway has taken back the START that has just been received. */
bool aka_exchange_is_cancelled(int channel, const struct aka_start *start);

/* `model` is prefork's own connection, and the last three are the parts of a
 * START. Under mpm_itk it has only been peeked at. This clears `pool`, and
 * returns whether the channel can be used again. */
bool aka_exchange_run(apr_pool_t *pool, const conn_rec *model, int channel,
                      const struct aka_start *start, struct aka_str rest,
                      int descriptor);

/* For just before a script forks, and then for the fork. The second closes the
 * copy of the channel that serves as a socket. */
void aka_exchange_prepare_fork(void);
void aka_exchange_disown(void);

/* NULL unless the gateway holds the client's connection. */
struct aka_exchange *aka_exchange_of(const conn_rec *c);

/* Blocks until there is room for the frame. */
apr_status_t aka_exchange_send(struct aka_exchange *exchange,
                               struct aka_frame *frame,
                               const struct iovec *parts, size_t count,
                               int descriptor);

/* Takes in one frame, or returns APR_EAGAIN. Only a reply is left to the
 * caller: input is kept for the next read, and a failure is noted. */
apr_status_t aka_exchange_receive(struct aka_exchange *exchange,
                                  apr_interval_time_t timeout_us,
                                  struct aka_frame *frame);

/* Waits for a descriptor. Returns false if the time has run out. */
bool aka_await(int fd, short event, apr_interval_time_t timeout_us);

/* For mod_logio. */
void aka_exchange_log_bytes(const struct aka_exchange *exchange,
                            apr_off_t bytes_in, apr_off_t bytes_out);

/* request.c: httpd's loop of requests, cut short. */
void aka_request_register(void);

/* Serves requests while the connection needs this child, and says how it is to
 * go on. */
void aka_request_serve(struct aka_exchange *exchange, struct aka_frame *end);

/* queued.c: the queue's refusals, its waits, and the backends it limits. */
void aka_queued_register(void);

/* memo.c: what httpd has found out about a connection, and would otherwise
 * look up again for each request. The gateway keeps it unread. */
struct aka_str aka_memo_write(const conn_rec *c);
void aka_memo_read(conn_rec *c, struct aka_str memo);

/* input.c: the bytes that the gateway has read, and then the rest. */
void aka_child_input_start(struct aka_exchange *exchange, struct aka_str bytes);
void aka_child_input_insert(struct aka_exchange *exchange,
                            apr_bucket_brigade *bb);
void aka_child_input_arrive(struct aka_exchange *exchange,
                            const struct aka_frame *frame,
                            struct aka_str bytes);

/* From here on, the connection's socket is readable when there is input. */
void aka_child_input_ask(struct aka_exchange *exchange);

/* Call before going back to code that may poll that socket. It stays readable
 * for input that was taken in ahead of a read, and for the end of input. */
void aka_child_input_remind(struct aka_exchange *exchange);

/* Waits for input, or for its end. Returns false if neither comes in time. */
bool aka_child_input_await(struct aka_exchange *exchange, aka_us timeout_us);

/* What has been taken in and not read: how much, and a copy of it. */
size_t aka_child_input_unread(const struct aka_exchange *exchange);
struct aka_str aka_child_input_left(const struct aka_exchange *exchange);

/* timer.c: RequestReadTimeout, where mod_reqtimeout cannot count the bytes. */
void aka_child_timer_install(const struct aka_exchange *exchange);

/* With no server, nothing is timed. */
void aka_child_timer_start(struct aka_exchange *exchange, const server_rec *s,
                           enum aka_stage_name stage);

/* Shortens the timeout of a read. The second is for when that has run out. */
aka_us aka_child_timer_limit(struct aka_exchange *exchange, aka_us timeout_us);
void aka_child_timer_expire(const struct aka_exchange *exchange);

/* output.c: what would block is left to the gateway. */
void aka_child_output_register(void);
void aka_child_output_start(struct aka_exchange *exchange);
void aka_child_output_fail(struct aka_exchange *exchange,
                           const struct aka_frame *abort);

/* standin.c: what mod_ssl sees in the place of the client's TLS. */
void aka_standin_register(void);

/* False if there can be none, and then no request may run. */
bool aka_standin_attach(struct aka_exchange *exchange);

/* Whether this configuration would have agreed to the client's version and
 * cipher. */
bool aka_standin_is_allowed(const struct aka_exchange *exchange);

/* Whether the client's handshake was with that server. */
bool aka_standin_is_of(const struct aka_standin *standin, const server_rec *s);

/* What TLS adds to this much output. */
size_t aka_standin_overhead(const struct aka_exchange *exchange, size_t bytes);

/* renegotiation.c: for the request that a stand-in cannot serve. */
void aka_renegotiation_register(void);

#endif
