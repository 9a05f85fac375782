/* SPDX-License-Identifier: Apache-2.0 */
#include "conn.h"

#include <stdlib.h>

#include "fatal.h"
#include "http2.h"
#include "loop.h"
#include "response.h"

#define NEVER INT64_MAX
#define TRICKLED_BYTES 12

/* How long before the advertised timeout a client that cannot retry stops
 * reusing a connection. */
#define CAUTION_US 500000

enum state {
    DIALLING,     /* the TCP handshake's round trip */
    ESTABLISHING, /* the real connect and handshake, which include the wait to
                     be accepted */
    GREETING,     /* the TLS handshake's round trip */
    SENDING,      /* the request is on its way */
    READING,
    PACING,     /* the path is busy with the bytes just read */
    DELIVERING, /* the outcome is on its way */
    IDLE,
    CLOSING, /* our FIN is on its way */
};

struct conn {
    struct client *client;
    struct transport transport;
    struct http2 *http2; /* NULL for HTTP/1 */
    struct callback on_socket;
    struct timer timer;
    struct timer patience;
    enum state state;
    bool reused;
    bool was_expiring;
    int64_t server_closed_us;
    int64_t idle_since_us;
    int64_t path_free_us;

    struct object object;
    size_t sent;
    struct response response;
    enum outcome outcome;
    conn_done_fn *done;
    void *context;
};

static char buffer[65536];

static void enter(struct conn *conn, enum state state, int64_t for_us)
{
    conn->state = state;
    timer_set(&conn->timer, for_us);
}

static int64_t one_way_us(const struct conn *conn)
{
    return conn->client->rtt_us / 2;
}

static int64_t path_busy_us(const struct conn *conn)
{
    int64_t left_us = conn->path_free_us - loop_now_us();

    return left_us > 0 ? left_us : 0;
}

static void finish(struct conn *conn, enum outcome outcome)
{
    timer_cancel(&conn->patience);
    conn->outcome = outcome;
    enter(conn, DELIVERING, path_busy_us(conn) + one_way_us(conn));
}

static void finish_unanswered(struct conn *conn)
{
    finish(conn, conn->reused ? OUTCOME_RACE : OUTCOME_UNANSWERED);
}

static void answer_fin_if_prompt(struct conn *conn)
{
    if (conn->state == IDLE && conn->server_closed_us != NEVER
        && conn->client->options->closing != CLOSING_LAZY) {
        timer_set(&conn->timer, conn->server_closed_us + conn->client->rtt_us
                                    - loop_now_us());
    }
}

/* Between HTTP/1 responses, whatever arrives means the end: a FIN, a reset,
 * close_notify or a 408. HTTP/2 has other frames too. */
static bool read_the_end(struct conn *conn)
{
    size_t length;
    enum io io;

    while (
        (io = transport_read(&conn->transport, buffer, sizeof buffer, &length))
            == IO_DONE
        && conn->http2) {
        http2_feed(conn->http2, buffer, length);
    }
    return io != IO_AGAIN || (conn->http2 && http2_ending(conn->http2));
}

static void watch_for_close(struct conn *conn)
{
    if (conn->server_closed_us == NEVER && conn->transport.fd >= 0
        && read_the_end(conn)) {
        conn->server_closed_us = loop_now_us();
        answer_fin_if_prompt(conn);
    }
}

static enum outcome judge(const struct conn *conn)
{
    const struct response *response = &conn->response;

    if (response->part == RESPONSE_REFUSED) {
        return OUTCOME_RACE;
    }
    if (response->part == RESPONSE_MALFORMED) {
        return OUTCOME_MALFORMED;
    }
    if (response->status != 200) {
        return response->status == 502 ? OUTCOME_BAD_GATEWAY
                                       : OUTCOME_BAD_STATUS;
    }
    return conn->object.path || response->body_bytes == conn->object.size
               ? OUTCOME_OK
               : OUTCOME_WRONG_LENGTH;
}

static void finish_at_eof(struct conn *conn)
{
    conn->server_closed_us = loop_now_us();
    if (!conn->response.started) {
        finish_unanswered(conn);
    }
    else {
        finish(conn, conn->response.part == RESPONSE_BODY_TO_EOF ? judge(conn)
                                                                 : OUTCOME_CUT);
    }
}

static void read_response(struct conn *conn)
{
    double mbit = conn->client->options->read_mbit;
    size_t size = mbit > 0 ? transport_paced_bytes(mbit) / 2 : sizeof buffer;
    size_t length;

    conn->state = READING;
    while (conn->state == READING) {
        enum io io = transport_read(&conn->transport, buffer, size, &length);

        if (io != IO_DONE) {
            if (io == IO_CLOSED) {
                finish_at_eof(conn);
            }
            return;
        }
        stats_bytes(conn->client->id, length);
        if (conn->http2) {
            http2_feed(conn->http2, buffer, length);
        }
        else {
            response_feed(&conn->response, buffer, length);
        }
        if (mbit > 0) {
            conn->path_free_us =
                loop_now_us() + (int64_t)((double)length * 8 / mbit);
        }
        if (conn->response.part >= RESPONSE_COMPLETE) {
            finish(conn, judge(conn));
            watch_for_close(conn);
        }
        else if (mbit > 0) {
            enter(conn, PACING, path_busy_us(conn));
        }
    }
}

static void send_request(struct conn *conn)
{
    char request[MAX_REQUEST];
    size_t length = site_request(request, conn->client->options,
                                 &conn->client->sender, conn->object);
    int64_t trickle_us = conn->client->options->trickle_ms * INT64_C(1000);
    size_t count = length;

    if (trickle_us) {
        count = conn->sent ? 1 : length - TRICKLED_BYTES;
    }
    if (conn->server_closed_us != NEVER
        || !(conn->http2 ? http2_request(conn->http2, request)
                         : transport_write(&conn->transport,
                                           request + conn->sent, count))) {
        finish_unanswered(conn);
        return;
    }
    conn->sent += count;
    if (conn->sent < length) {
        enter(conn, SENDING, trickle_us);
    }
    else {
        conn->state = READING;
    }
}

static void give_up(void *context)
{
    struct conn *conn = context;

    transport_close(&conn->transport);
    finish(conn, OUTCOME_GIVEN_UP);
}

/* Nobody misses a connection that no request was waiting for. */
static void fail_to_open(struct conn *conn)
{
    if (conn->done) {
        finish(conn, OUTCOME_NO_CONNECTION);
    }
    else {
        transport_close(&conn->transport);
        conn->state = IDLE;
    }
}

static void dial(struct conn *conn)
{
    if (!transport_open(&conn->transport, conn->client->options,
                        &conn->client->source, &conn->client->session)) {
        fail_to_open(conn);
        return;
    }
    transport_ask_for(&conn->transport, conn->client->sender.host,
                      conn->client->options->http2
                          && conn->client->sender.agent != AGENT_SCRIPT);
    conn->state = ESTABLISHING;
    loop_watch(conn->transport.fd, &conn->on_socket);
}

/* The round trip passes inside the handshake, as on a real path. Were it to
 * come after, the server would take a distant user for a silent one. */
static void establish(struct conn *conn)
{
    enum io io = transport_establish(&conn->transport);

    conn->state = ESTABLISHING;
    if (io == IO_DONE && transport_is_http2(&conn->transport)) {
        conn->http2 = http2_open(&conn->transport, &conn->response);
        stats_http2_connection();
    }
    if (io == IO_GREETED) {
        enter(conn, GREETING, conn->client->rtt_us);
    }
    else if (io == IO_CLOSED) {
        fail_to_open(conn);
    }
    else if (io == IO_DONE && conn->done) {
        enter(conn, SENDING, one_way_us(conn));
    }
    else if (io == IO_DONE) {
        conn->state = IDLE;
        watch_for_close(conn);
    }
}

static void deliver(struct conn *conn)
{
    conn->state = IDLE;
    conn->idle_since_us = loop_now_us();
    answer_fin_if_prompt(conn);
    conn->done(conn->context, conn, conn->outcome);
}

static void on_socket(void *context)
{
    struct conn *conn = context;

    if (conn->state == ESTABLISHING) {
        establish(conn);
    }
    else if (conn->state == READING) {
        read_response(conn);
    }
    else if (conn->state != PACING && conn->state != GREETING) {
        watch_for_close(conn);
    }
}

static void on_timer(void *context)
{
    struct conn *conn = context;

    switch (conn->state) {
    case DIALLING:
        dial(conn);
        break;
    case GREETING:
        establish(conn);
        break;
    case SENDING:
        send_request(conn);
        break;
    case PACING:
        read_response(conn);
        break;
    case DELIVERING:
        deliver(conn);
        break;
    case IDLE:
        transport_close(&conn->transport);
        break;
    case CLOSING:
        transport_close(&conn->transport);
        http2_free(conn->http2);
        free(conn);
        break;
    default:
        abort();
    }
}

struct conn *conn_open(struct client *client)
{
    struct conn *conn = allocate(1, sizeof *conn);

    conn->client = client;
    conn->transport.fd = -1;
    conn->on_socket = (struct callback){on_socket, conn};
    conn->timer.callback = (struct callback){on_timer, conn};
    conn->patience.callback = (struct callback){give_up, conn};
    conn->server_closed_us = NEVER;
    response_init(&conn->response);
    stats_connection();
    enter(conn, DIALLING, client->rtt_us);
    return conn;
}

static bool expiring(const struct conn *conn, int64_t idle_us)
{
    return conn->response.keep_alive_s >= 0
           && (idle_us + conn->client->rtt_us + CAUTION_US) / SECOND_US
                  >= conn->response.keep_alive_s;
}

void conn_fetch(struct conn *conn, struct object object, conn_done_fn *done,
                void *context)
{
    int64_t patience_us = conn->client->options->patience_ms * INT64_C(1000);

    conn->object = object;
    conn->sent = 0;
    conn->done = done;
    conn->context = context;
    conn->reused = conn->state == IDLE;
    conn->was_expiring = expiring(conn, loop_now_us() - conn->idle_since_us);
    response_init(&conn->response);
    if (conn->reused) {
        enter(conn, SENDING, one_way_us(conn));
    }
    if (patience_us) {
        timer_set(&conn->patience, patience_us);
    }
}

bool conn_was_expiring(const struct conn *conn)
{
    return conn->was_expiring;
}

/* A client that cannot retry has only the Keep-Alive header to keep it out of a
 * race. */
static bool near_advertised_timeout(const struct conn *conn, int64_t idle_us)
{
    return conn->client->sender.agent != AGENT_CHROME
           && expiring(conn, idle_us);
}

bool conn_kept_alive(const struct conn *conn)
{
    return conn->outcome == OUTCOME_OK && !conn->response.closes
           && !near_advertised_timeout(conn, 0);
}

bool conn_reusable(const struct conn *conn)
{
    int64_t now_us = loop_now_us();

    if (conn->state == DIALLING || conn->state == ESTABLISHING) {
        return true;
    }
    return conn->transport.fd >= 0
           && now_us - one_way_us(conn) < conn->server_closed_us
           && !near_advertised_timeout(conn, now_us - conn->idle_since_us);
}

void conn_close(struct conn *conn)
{
    enter(conn, CLOSING, one_way_us(conn));
}
