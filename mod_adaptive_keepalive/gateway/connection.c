/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/connection.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <apr_lib.h>

#include "aka/runtime/promise.h"
#include "common/child.h"
#include "common/ssl.h"
#include "gateway/allowance.h"
#include "gateway/gateway.h"
#include "gateway/handshake.h"

#define EVENTS (EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET)

/* A child that reads an upload from the socket wakes us with each packet. */
#define STRAY_EVENTS_MAX 4

/* When room is short, a handshake that has waited this long for its client is
 * given up, as no request has come on it. So is a browser's idle connection. */
#define STALL_US AKA_SECOND

/* With this part of its allowance in use, and no room in another gateway,
 * responses say "Connection: close". */
#define ANNOUNCE_FILL (15.0 / 16)

/* Idle connections that are closed early in one iteration, to make room. */
#define CLOSES_MAX 8

static const struct aka_protocol *const *protocols;
static apr_pool_t *scratch;
static apr_bucket_alloc_t *buckets;
static uint32_t in_state[AKA_HELD_STATES];
static uint32_t direct_count;
static struct aka_pauses pauses;

/* Each is oldest first. */
static struct aka_link all = AKA_EMPTY_LIST(all);
static struct aka_link stalled = AKA_EMPTY_LIST(stalled); /* in a handshake */
static struct aka_link unadmitted = AKA_EMPTY_LIST(unadmitted); /* to one */
static struct aka_link closable =
    AKA_EMPTY_LIST(closable); /* idle, and safely */

static struct aka_held *first_in(const struct aka_link *list)
{
    return aka_list_is_empty(list)
               ? NULL
               : AKA_CONTAINER_OF(list->next, struct aka_held, link);
}

static void put_in(struct aka_link *list, struct aka_held *held)
{
    if (held->list != list) {
        aka_unlink(&held->link);
        held->list = list;
        held->listed_us = aka_loop_now_us;
        if (list) {
            aka_link_before(list, &held->link);
        }
    }
}

static void trace(const struct aka_held *held, enum aka_held_state state)
{
    static const char *const names[AKA_HELD_STATES] = {
        "opening", "handshake", "active", "idle",
        "closing", "lingering", "closed"};
    char address[INET6_ADDRSTRLEN] = "";
    bool is_v4 = held->peer.any.sa_family == AF_INET;

    inet_ntop(held->peer.any.sa_family,
              is_v4 ? (const void *)&held->peer.v4.sin_addr
                    : (const void *)&held->peer.v6.sin6_addr,
              address, sizeof address);
    ap_log_error(APLOG_MARK, APLOG_TRACE1, 0, held->endpoint->vhost->server,
                 "AKA0057: %s connection from %s port %u: %s -> %s",
                 held->is_direct ? "direct" : "held", address,
                 ntohs(held->peer.v4.sin_port), names[held->state],
                 names[state]);
}

static void enter(struct aka_held *held, enum aka_held_state state)
{
    static const unsigned moves[AKA_HELD_STATES] = {
        [AKA_HELD_OPENING] = AKA_TO(AKA_HELD_HANDSHAKE)
                             | AKA_TO(AKA_HELD_ACTIVE)
                             | AKA_TO(AKA_HELD_CLOSED),
        [AKA_HELD_HANDSHAKE] = AKA_TO(AKA_HELD_ACTIVE)
                               | AKA_TO(AKA_HELD_CLOSING)
                               | AKA_TO(AKA_HELD_CLOSED),
        [AKA_HELD_ACTIVE] = AKA_TO(AKA_HELD_IDLE) | AKA_TO(AKA_HELD_CLOSING),
        [AKA_HELD_IDLE] = AKA_TO(AKA_HELD_ACTIVE) | AKA_TO(AKA_HELD_CLOSING),
        [AKA_HELD_CLOSING] =
            AKA_TO(AKA_HELD_LINGERING) | AKA_TO(AKA_HELD_CLOSED),
        [AKA_HELD_LINGERING] = AKA_TO(AKA_HELD_CLOSED)};

    AKA_ASSERT_MOVE(moves, held->state, state);
    if (APLOGtrace1(held->endpoint->vhost->server)) {
        trace(held, state);
    }
    put_in(NULL, held);
    if (held->is_pausing) {
        held->is_pausing = false;
        aka_pauses_end(&pauses);
    }
    in_state[held->state]--;
    in_state[state]++;
    held->state = state;
    held->since_us = aka_loop_now_us;
}

static void free_handshake(struct aka_held *held)
{
    if (held->handshake) {
        aka_handshake_free(held->handshake);
        held->handshake = NULL;
    }
}

static void free_session(struct aka_held *held)
{
    free_handshake(held);
    if (held->session) {
        held->protocol->free(held->session);
        held->session = NULL;
    }
    aka_held_lend(held, false);
    aka_buffer_clear(&held->proxy_header, &aka_holdings.input_bytes);
}

static void destroy(struct aka_held *held)
{
    /* Unread bytes would turn the close into a reset. */
    if (held->state == AKA_HELD_OPENING) {
        recv(held->wire.fd, NULL, held->unread_bytes, MSG_DONTWAIT | MSG_TRUNC);
    }
    free_session(held);
    aka_wire_close(&held->wire);
    enter(held, AKA_HELD_CLOSED);
    in_state[AKA_HELD_CLOSED]--;
    aka_unlink(&held->all);
    aka_holdings.descriptors--;
    aka_allowance_charge(&held->counted_bytes, 0);
    aka_loop_free(&held->source);
}

void aka_held_close(struct aka_held *held, enum aka_then then)
{
    aka_connection_settle(
        &held->core, held->wire.has_ended ? AKA_END_CLIENT : AKA_END_TIMEOUT,
        aka_loop_now_us);
    held->then = then;
    enter(held, AKA_HELD_CLOSING);
}

void aka_held_lend(struct aka_held *held, bool is_lent)
{
    if (held->is_lent && !is_lent && held->stray_events > STRAY_EVENTS_MAX) {
        aka_loop_rewatch(&held->source, held->wire.fd, EVENTS);
    }
    direct_count += held->is_direct * (is_lent - held->is_lent);
    held->stray_events *= is_lent;
    held->is_lent = is_lent;
}

void aka_held_time(struct aka_held *held, enum aka_stage_name stage,
                   const struct aka_vhost_info *vhost, int64_t early_bytes)
{
    held->timer = (struct aka_read_timer){
        stage, vhost, aka_loop_now_us, held->wire.received_bytes - early_bytes};
    held->wire.heard_us = aka_loop_now_us;
}

aka_us aka_held_read_due_us(const struct aka_held *held, aka_us silence_us)
{
    const struct aka_read_timer *timer = &held->timer;
    aka_us allowed_us = aka_stage_allowed_us(
        held->endpoint->vhost, &timer->vhost->stages[timer->stage],
        held->wire.received_bytes - timer->earlier_bytes);

    return timer->started_us
           + aka_min(held->wire.heard_us + silence_us - timer->started_us,
                     allowed_us);
}

aka_us aka_held_write_due_us(const struct aka_held *held,
                             const struct aka_vhost_info *vhost)
{
    return held->wire.is_blocked && !held->wire.write_error
               ? held->wire.progress_us + vhost->server->timeout
               : AKA_NEVER;
}

/* Those that linger are as good as gone. */
static double lasting_fill(void)
{
    return aka_allowance_fill_without(in_state[AKA_HELD_LINGERING]);
}

void aka_held_describe(const struct aka_held *held, struct aka_start *start)
{
    start->local = held->local;
    start->peer = held->peer;
    start->is_direct = held->is_direct;
    start->must_close =
        aka_gateway_is_draining()
        || (lasting_fill() >= ANNOUNCE_FILL && !aka_gateways_have_room());
    start->spare_us = aka_pauses_spare_us(
        &pauses, aka_connections_count() - in_state[AKA_HELD_LINGERING],
        lasting_fill(), aka_loop_now_us);
    if (held->wire.ssl) {
        aka_ssl_describe(held->wire.ssl, &start->handshake);
    }
}

void aka_held_note_end(struct aka_held *held, const struct aka_frame_end *end,
                       int64_t server)
{
    const struct aka_server_config *config;

    if (end->responses == 0) {
        return;
    }
    held->vhost =
        server < 0 ? held->vhost : aka_vhost_info_at((uint32_t)server);
    held->keep_alive_us = end->timeout_us;
    held->promised_us = aka_max(end->promised_us, end->timeout_us);
    config = aka_config_of(held->vhost->server);
    aka_connection_respond(
        &held->core,
        &(struct aka_response){
            .settings = &config->settings,
            .vhost = config->vhost,
            .traits = end->traits,
            .ceiling_us = aka_min(held->keep_alive_us, AKA_DURATION_MAX),
            .keeps_alive = end->then == AKA_THEN_KEEP,
            .place = AKA_PLACE_GATEWAY},
        aka_loop_now_us);
    if (end->responses > 1) {
        aka_connection_count(&held->core, AKA_COUNT_REQUESTS,
                             end->responses - 1);
    }
}

static bool closes_safely(const struct aka_held *held)
{
    return held->protocol->closes_safely
           || aka_connection_client(&held->core) == AKA_CLIENT_BROWSER;
}

void aka_held_set_idle(struct aka_held *held)
{
    if (held->state != AKA_HELD_ACTIVE) {
        return;
    }
    aka_connection_wait(&held->core, aka_loop_now_us);
    enter(held, AKA_HELD_IDLE);
    put_in(closes_safely(held) ? &closable : NULL, held);
    /* The children are leaving. Stock closes after a response then, too. */
    if (aka_generations_have_ended(aka_gateways.slots.head)) {
        held->protocol->shut_down(held->session);
    }
}

void aka_held_set_active(struct aka_held *held)
{
    if (held->state == AKA_HELD_IDLE) {
        aka_connection_settle(&held->core, AKA_END_REQUEST, aka_loop_now_us);
        enter(held, AKA_HELD_ACTIVE);
    }
}

static void open_session(struct aka_held *held,
                         const struct aka_protocol *protocol)
{
    if (held->endpoint->vhost->is_tls) {
        aka_held_time(held, AKA_STAGE_HEAD, held->vhost, 0);
    }
    enter(held, AKA_HELD_ACTIVE);
    held->protocol = protocol;
    held->session = protocol->open(held);
}

/* Returns false while it needs more. mod_remoteip gets to judge the header. */
static bool take_proxy_header(struct aka_held *held)
{
    int length = aka_proxy_header_length(aka_wire_peek(&held->wire));

    if (length > 0) {
        held->wire.is_readable = true;
        aka_buffer_append(&held->proxy_header,
                          aka_wire_read(&held->wire, (size_t)length),
                          &aka_holdings.input_bytes);
    }
    held->is_direct = length < 0;
    held->expects_proxy_header = length == 0;
    return length != 0;
}

/* Returns false while it needs more. The bytes stay in the socket, so a client
 * that stops halfway has cost no TLS state. */
static bool has_hello(struct aka_held *held)
{
    int waiting = 0;
    struct aka_str bytes;
    struct aka_hello hello;

    ioctl(held->wire.fd, FIONREAD, &waiting);
    if ((uint32_t)waiting > held->unread_bytes) {
        held->wire.heard_us = aka_loop_now_us;
    }
    held->unread_bytes = (uint32_t)waiting;
    if (waiting == 0 || held->unread_bytes < held->awaited_bytes) {
        return false;
    }
    bytes = aka_wire_peek(&held->wire);
    hello = aka_hello_read(bytes);
    held->awaited_bytes =
        (uint32_t)aka_min((int64_t)hello.needed_bytes, AKA_FRAME_DATA_MAX);
    held->is_plain_on_tls = bytes.length > 0 && apr_isupper(*bytes.text);
    held->is_direct =
        held->is_plain_on_tls
        || aka_endpoint_needs_renegotiation(held->endpoint, &hello);
    return bytes.length >= held->awaited_bytes;
}

static int64_t bytes_of(const struct aka_held *held)
{
    return (int64_t)sizeof *held + aka_wire_state_bytes(&held->wire)
           + (held->handshake ? aka_handshake_bytes(held->handshake) : 0)
           + (held->state == AKA_HELD_OPENING ? held->unread_bytes : 0);
}

static void start_handshake(struct aka_held *held)
{
    held->handshake =
        aka_handshake_open(&held->wire, &held->local, &held->peer);
    enter(held, AKA_HELD_HANDSHAKE);
    aka_allowance_charge(&held->counted_bytes, bytes_of(held));
}

/* With none under way, nothing else might make room. */
static bool has_room_for_handshake(void)
{
    return aka_allowance_memory_fill() < 1 || in_state[AKA_HELD_HANDSHAKE] == 0;
}

static aka_us step_opening(struct aka_held *held)
{
    bool is_tls = held->endpoint->vhost->is_tls;

    if (held->list == &unadmitted) {
        return AKA_NEVER;
    }
    if ((!held->is_direct && held->expects_proxy_header
         && !take_proxy_header(held))
        || (!held->is_direct && is_tls && !has_hello(held))) {
        if (held->wire.has_hung_up) {
            destroy(held);
            return AKA_NEVER;
        }
        put_in(held->unread_bytes > 0 ? &stalled : NULL, held);
        return aka_held_read_due_us(held, held->vhost->server->timeout);
    }
    if (held->is_direct || !is_tls) {
        open_session(held, protocols[0]);
    }
    else if (aka_list_is_empty(&unadmitted) && has_room_for_handshake()) {
        start_handshake(held);
    }
    else {
        put_in(&unadmitted, held);
    }
    return AKA_NEVER;
}

static aka_us step_handshake(struct aka_held *held)
{
    enum aka_handshake_result result = aka_handshake_advance(held->handshake);
    const struct aka_protocol *const *protocol = protocols;

    if (result == AKA_HANDSHAKE_BUSY) {
        put_in(NULL, held);
        return AKA_NEVER;
    }
    if (result == AKA_HANDSHAKE_WAITING) {
        aka_wire_flush(&held->wire);
        put_in(&stalled, held);
        return aka_held_read_due_us(held, held->vhost->server->timeout);
    }
    while (*protocol
           && strcmp((*protocol)->name, aka_handshake_protocol(held->handshake))
                  != 0) {
        protocol++;
    }
    free_handshake(held);
    /* Any other protocol is mod_md's challenge, which ends here. */
    if (result == AKA_HANDSHAKE_DONE && *protocol) {
        open_session(held, *protocol);
    }
    else {
        aka_held_close(held, AKA_THEN_CLOSE);
    }
    return AKA_NEVER;
}

/* An old gateway should go soon. It keeps its promises only to clients that
 * could lose a request, and only while new children can serve them. */
static aka_us idle_due_us(const struct aka_held *held)
{
    bool keeps_promise =
        !aka_generations_have_ended(aka_gateways.slots.head)
        && (aka_gateways_phase() != AKA_PHASE_REPLACED || !closes_safely(held));

    return held->since_us
           + (keeps_promise && held->is_pausing ? held->promised_us
                                                : held->keep_alive_us);
}

static aka_us step_session(struct aka_held *held)
{
    aka_us due_us = held->protocol->advance(held->session);

    return held->state == AKA_HELD_IDLE && !held->is_shutting_down
               ? aka_min(due_us, idle_due_us(held))
               : due_us;
}

static aka_us step_closing(struct aka_held *held)
{
    struct aka_wire *wire = &held->wire;
    aka_us longest_us = held->then == AKA_THEN_CLOSE_SOON
                            ? AKA_LINGER_SILENCE_US
                            : AKA_LINGER_MAX_US;

    free_session(held);
    aka_wire_end_tls(wire, held->then != AKA_THEN_DROP);
    aka_wire_flush(wire);
    if (aka_wire_has_unsent(wire)) {
        return aka_held_write_due_us(held, held->vhost);
    }
    if (held->then == AKA_THEN_DROP || wire->write_error
        || !aka_linger_begin(&held->linger, wire->fd, longest_us,
                             aka_loop_now_us)) {
        destroy(held);
    }
    else {
        enter(held, AKA_HELD_LINGERING);
    }
    return AKA_NEVER;
}

static aka_us step_lingering(struct aka_held *held)
{
    return aka_linger_step(&held->linger, held->wire.fd, aka_loop_now_us);
}

/* Does all that can be done for it now, and returns its deadline. */
static aka_us advance(struct aka_held *held)
{
    static aka_us (*const steps[AKA_HELD_STATES])(struct aka_held *) = {
        [AKA_HELD_OPENING] = step_opening,
        [AKA_HELD_HANDSHAKE] = step_handshake,
        [AKA_HELD_ACTIVE] = step_session,
        [AKA_HELD_IDLE] = step_session,
        [AKA_HELD_CLOSING] = step_closing,
        [AKA_HELD_LINGERING] = step_lingering};
    aka_us (*step)(struct aka_held *);
    aka_us due_us = AKA_NEVER;

    while ((step = steps[held->state])) {
        due_us = step(held);
        if (steps[held->state] == step) {
            return due_us;
        }
    }
    return AKA_NEVER;
}

/* The first wait is for KeepAliveTimeout, and the second for the promise. */
static void end_idle_wait(struct aka_held *held)
{
    if (!held->is_pausing) {
        held->is_pausing = true;
        aka_pauses_begin(&pauses, aka_loop_now_us);
    }
    if (idle_due_us(held) <= aka_loop_now_us) {
        aka_connection_settle(&held->core, AKA_END_TIMEOUT, aka_loop_now_us);
        put_in(NULL, held);
        held->is_shutting_down = true;
        held->protocol->shut_down(held->session);
    }
}

static void time_out(struct aka_held *held)
{
    if (held->state == AKA_HELD_IDLE && !held->is_shutting_down
        && idle_due_us(held) <= aka_loop_now_us) {
        end_idle_wait(held);
    }
    else if (held->state == AKA_HELD_ACTIVE || held->state == AKA_HELD_IDLE) {
        held->protocol->time_out(held->session);
    }
    else {
        destroy(held);
    }
}

static void on_event(struct aka_source *source, uint32_t events)
{
    struct aka_held *held = (struct aka_held *)source;
    aka_us due_us;

    aka_wire_note_events(&held->wire, events);
    if (held->is_lent && (events & EPOLLIN)
        && held->stray_events <= STRAY_EVENTS_MAX
        && ++held->stray_events > STRAY_EVENTS_MAX) {
        aka_loop_rewatch(source, held->wire.fd, EPOLLOUT | EPOLLET);
    }
    /* If we were stalled, what has come meanwhile has come in time. */
    held->wire.is_readable |=
        held->due_us <= aka_loop_now_us && held->state != AKA_HELD_HANDSHAKE;
    held->wire.turn_left = AKA_TURN_BYTES;
    due_us = advance(held);
    if (due_us <= aka_loop_now_us) {
        time_out(held);
        due_us = advance(held);
    }
    if (held->state != AKA_HELD_CLOSED) {
        held->due_us = due_us;
        aka_loop_wake_at(source, due_us);
        aka_allowance_charge(&held->counted_bytes, bytes_of(held));
    }
}

/* Returns false if it has no address any more. */
static bool find_endpoint(struct aka_held *held)
{
    socklen_t size = sizeof held->local;
    conn_rec *c;

    if (getsockname(held->wire.fd, &held->local.any, &size) != 0) {
        return false;
    }
    c = aka_hooks_create_connection(scratch, &held->local, &held->peer,
                                    buckets);
    held->endpoint = aka_endpoint_of(c);
    held->vhost = held->endpoint->vhost;
    held->is_direct =
        aka_endpoint_is_direct(held->endpoint, &held->peer, aka_loop_now_us);
    aka_hooks_connect_only(c, "mod_remoteip.c");
    held->expects_proxy_header = aka_hooks_expect_proxy_header(c);
    apr_pool_clear(scratch);
    return true;
}

void aka_held_open(int fd, const union aka_sockaddr *peer)
{
    struct aka_held *held = ap_malloc(sizeof *held);
    const struct aka_server_config *config;

    *held = (struct aka_held){.source.on_event = on_event,
                              .wire = {.source = &held->source, .fd = fd},
                              .peer = *peer};
    if (!find_endpoint(held) || !aka_loop_watch(&held->source, fd, EVENTS)) {
        close(fd);
        free(held);
        return;
    }
    config = aka_config_of(held->vhost->server);
    aka_connection_open(&held->core, &aka_child.process.group, fd, &peer->any,
                        &config->settings, config->vhost);
    aka_held_time(held,
                  held->vhost->is_tls ? AKA_STAGE_HANDSHAKE : AKA_STAGE_HEAD,
                  held->vhost, 0);
    aka_link_before(&all, &held->all);
    in_state[AKA_HELD_OPENING]++;
    aka_holdings.descriptors++;
    on_event(&held->source, EPOLLIN);
}

void aka_connections_start(const struct aka_protocol *const *offered)
{
    protocols = offered;
    apr_pool_create(&scratch, aka_gateway.pool);
    buckets = apr_bucket_alloc_create(aka_gateway.pool);
}

/* Before KeepAliveTimeout it is the last resort but one. It spares the
 * connections of pages that are still loading, which an announced close cannot.
 */
static bool has_to_make_room(const struct aka_held *held)
{
    return lasting_fill() >= AKA_PROMISE_FILL_MAX
           && (held->is_pausing
               || (aka_loop_now_us - held->since_us >= STALL_US
                   && !aka_gateways_have_room()));
}

/* While another gateway has room, new clients go there. */
static bool has_to_drop_handshakes(void)
{
    return aka_allowance_is_nearly_full()
           && (!aka_list_is_empty(&unadmitted) || !aka_gateways_have_room());
}

void aka_connections_review(void)
{
    int closing = 0;
    struct aka_held *held;

    while ((held = first_in(&stalled))
           && aka_loop_now_us - held->listed_us >= STALL_US
           && has_to_drop_handshakes()) {
        destroy(held);
    }
    /* A close makes room only in its own event, so a few are begun at once. */
    while ((held = first_in(&closable)) && closing++ < CLOSES_MAX
           && has_to_make_room(held)) {
        held->promised_us = held->keep_alive_us = 0;
        put_in(NULL, held);
        aka_loop_post(&held->source);
    }
    while ((held = first_in(&unadmitted)) && has_room_for_handshake()) {
        start_handshake(held);
        aka_loop_post(&held->source);
    }
}

void aka_connections_wake(void)
{
    for (struct aka_link *link = all.next; link != &all; link = link->next) {
        aka_loop_post(&AKA_CONTAINER_OF(link, struct aka_held, all)->source);
    }
}

uint32_t aka_connections_in(enum aka_held_state state)
{
    return in_state[state];
}

uint32_t aka_connections_count(void)
{
    uint32_t count = 0;

    for (int state = 0; state < AKA_HELD_STATES; state++) {
        count += in_state[state];
    }
    return count;
}

uint32_t aka_connections_direct(void)
{
    return direct_count;
}
