/* SPDX-License-Identifier: Apache-2.0 */
/* A connection's turn with a child. aka/gateway/frame.h has the protocol.
 *
 * Input stays in the buffer until the child says that it has taken it. So a
 * request whose child was just leaving is not lost, and neither is the next one
 * if it crosses the END. */
#include "gateway/gateway.h"

#include <errno.h>

#include "common/ssl.h"

/* Connections whose children wait only for the log's sake, oldest first. */
static struct aka_link patient = AKA_EMPTY_LIST(patient);
static uint32_t patient_count;

static struct iovec part_of(struct aka_word bytes)
{
    return (struct iovec){(void *)bytes.text, bytes.length};
}

/* What a child may be sent at once. */
static struct aka_word next_input(const struct aka_held *held)
{
    struct aka_word bytes = aka_buffer_bytes(&held->in.bytes);

    bytes.length = (size_t)aka_min((int64_t)bytes.length, AKA_FRAME_DATA_MAX);
    return bytes;
}

static void describe_tls(const struct aka_held *held, struct aka_start *start)
{
    const SSL_SESSION *session = SSL_get_session(held->tls->ssl);
    unsigned length = 0;
    const unsigned char *id = session ? SSL_SESSION_get_id(session, &length)
                                      : (const unsigned char *)"";

    aka_ssl_describe(held->tls, &start->handshake);
    start->has_secure_renegotiation =
        SSL_get_secure_renegotiation_support(held->tls->ssl);
    start->session_id_bytes = (uint8_t)aka_min(length, AKA_SESSION_ID_MAX);
    memcpy(start->session_id, id, start->session_id_bytes);
}

static struct aka_start start_for(const struct aka_held *held)
{
    struct aka_start start = {
        .local = held->local,
        .peer = held->peer,
        .keepalives = held->keepalives,
        .memo_bytes = held->memo.length,
        .proxy_bytes = held->in.proxy.length,
        .is_direct = held->is_direct,
        .is_late = held->is_late,
        .must_close = aka_accept_lacks_room(),
        .reading_us =
            held->in.began_us ? held->queued_us - held->in.began_us : 0,
        .credit_bytes = aka_output_credit(held),
        /* mod_remoteip is shown the header each time, but it came only once. */
        .overhead_in_bytes =
            held->in.overhead_bytes
            - (held->keepalives > 0 ? held->in.proxy.length : 0),
        .overhead_out_bytes = held->out.sent_bytes};

    if (held->tls) {
        describe_tls(held, &start);
    }
    return start;
}

bool aka_turn_start(struct aka_held *held, struct aka_channel *channel)
{
    const struct aka_start start = start_for(held);
    const struct iovec parts[] = {{(void *)&start, sizeof start},
                                  part_of(aka_buffer_bytes(&held->memo)),
                                  part_of(aka_buffer_bytes(&held->in.proxy)),
                                  part_of(next_input(held))};

    if (aka_channel_say(channel, &(struct aka_frame){.type = AKA_FRAME_START},
                        parts, AKA_COUNT_OF(parts), held->tls ? -1 : held->fd)
        != 0) {
        aka_channel_close(channel);
        return false;
    }
    held->turn = (struct aka_turn){
        .channel = channel, .in_flight = (uint32_t)next_input(held).length};
    held->in.overhead_bytes = 0;
    held->out.sent_bytes = 0;
    aka_channel_attach(channel, held);
    aka_held_enter(held, AKA_HELD_SERVING);
    return true;
}

static void stop_waiting(struct aka_held *held)
{
    if (held->turn.wait == AKA_WAIT_FOR_LOG) {
        aka_unlink(&held->link);
        patient_count--;
    }
    held->turn.wait = AKA_WAIT_FOR_NOTHING;
}

static void reply(struct aka_held *held, enum aka_frame_type type)
{
    const struct aka_frame frame = {
        .type = type,
        .reply = {.credit_bytes = aka_output_credit(held),
                  .sent_bytes = held->out.sent_bytes,
                  .is_all_sent = aka_output_is_empty(held),
                  .error = held->out.error}};

    stop_waiting(held);
    aka_channel_say(held->turn.channel, &frame, NULL, 0, -1);
}

/* Past any bound, it keeps its worker as it would on stock. */
static bool may_let_go(const struct aka_held *held)
{
    return held->out.files <= AKA_FILES_MAX
           && aka_gateway_spare_descriptors() >= 0
           && (held->out.files > 0 || aka_output_credit(held) >= 0)
           && held->out.piece_bytes <= AKA_OUTPUT_MAX;
}

static uint32_t let_go_down_to(uint32_t count)
{
    uint32_t before = patient_count;
    struct aka_link *next = patient.next;

    while (patient_count > count && next != &patient) {
        struct aka_held *held = AKA_AROUND(next, struct aka_held, link);

        next = next->next;
        if (may_let_go(held)) {
            reply(held, AKA_FRAME_GO_ON);
        }
    }
    return before - patient_count;
}

uint32_t aka_turn_let_go(void)
{
    return let_go_down_to(0);
}

static void drop_input(struct aka_held *held, uint32_t length)
{
    aka_buffer_drop(&held->in.bytes, length, &aka_gateway.input_bytes);
    held->turn.in_flight -= length;
    held->turn.taken += length;
}

/* What the child has taken and not used goes back before what it never took. */
static void take_leavings(struct aka_held *held, const struct aka_frame *end,
                          struct aka_word data)
{
    int64_t *total = &aka_gateway.input_bytes;
    struct aka_word left = {data.text + end->end.memo_bytes,
                            data.length - end->end.memo_bytes};
    struct aka_buffer input = {0};

    aka_buffer_clear(&held->memo, total);
    aka_buffer_append(&held->memo,
                      (struct aka_word){data.text, end->end.memo_bytes}, total);
    if (left.length > 0) {
        aka_buffer_append(&input, left, total);
        aka_buffer_append(&input, aka_buffer_bytes(&held->in.bytes), total);
        aka_buffer_clear(&held->in.bytes, total);
        held->in.bytes = input;
    }
}

static void end_turn(struct aka_held *held)
{
    stop_waiting(held);
    held->turn.channel = NULL;
    aka_dispatch_finish(held);
}

static void start_again(struct aka_held *held)
{
    aka_held_enter(held, AKA_HELD_QUEUED);
    aka_dispatch_add(held, true);
}

static void take_end(struct aka_held *held, const struct aka_frame *end,
                     struct aka_word data, bool has_begun)
{
    struct aka_channel *channel = held->turn.channel;

    end_turn(held);
    aka_channel_attach(channel, NULL);
    if (end->end.then == AKA_THEN_RETRY && !has_begun) {
        start_again(held);
        return;
    }
    take_leavings(held, end, data);
    aka_held_finish(held, end);
}

void aka_turn_break(struct aka_held *held, bool was_unread)
{
    end_turn(held);
    /* Nothing follows a START until the child has spoken. */
    if (was_unread && !held->turn.has_heard) {
        start_again(held);
    }
    else {
        aka_held_finish(held, NULL);
    }
}

static bool is_in_place(const struct aka_held *held,
                        const struct aka_frame *frame)
{
    const struct aka_turn *turn = &held->turn;

    return frame->type != AKA_FRAME_JOIN && turn->wait == AKA_WAIT_FOR_NOTHING
           && frame->taken - turn->taken <= turn->in_flight
           && (frame->type != AKA_FRAME_FILE
               || held->out.files <= AKA_FILES_MAX)
           && held->out.piece_bytes <= 2 * AKA_OUTPUT_MAX;
}

bool aka_turn_take(struct aka_held *held, const struct aka_frame *frame,
                   struct aka_word data, int descriptor)
{
    struct aka_turn *turn = &held->turn;
    bool has_begun = turn->has_heard;

    turn->has_heard = true;
    if (!is_in_place(held, frame)) {
        aka_close(&descriptor);
        return false;
    }
    held->site = aka_site_at(frame->site);
    drop_input(held, (uint32_t)(frame->taken - turn->taken));
    turn->wants_input |= frame->type == AKA_FRAME_MORE && held->tls;
    turn->has_output |=
        frame->type == AKA_FRAME_OUTPUT || frame->type == AKA_FRAME_FILE;
    switch (frame->type) {
    case AKA_FRAME_OUTPUT:
        aka_output_add(held, data);
        break;
    case AKA_FRAME_FILE:
        return aka_output_add_file(held, frame, descriptor);
    case AKA_FRAME_WAIT:
        turn->wait = frame->wait.what;
        if (turn->wait == AKA_WAIT_FOR_LOG) {
            aka_link_before(&patient, &held->link);
            patient_count++;
        }
        break;
    case AKA_FRAME_ECHO:
        aka_channel_say(turn->channel, frame, NULL, 0, -1);
        break;
    case AKA_FRAME_END:
        take_end(held, frame, data, has_begun);
        break;
    default:
        break;
    }
    return true;
}

/* Returns false if there was nothing to send, or no way to. */
static bool send_input(struct aka_held *held)
{
    struct aka_turn *turn = &held->turn;
    struct aka_word bytes = next_input(held);
    struct iovec part = part_of(bytes);
    const struct aka_frame frame = {
        .type = AKA_FRAME_INPUT,
        .input = {held->in.overhead_bytes, held->in.error}};

    if (turn->in_flight > 0 || turn->has_told_end
        || (bytes.length == 0 && !held->in.has_ended)
        || aka_channel_say(turn->channel, &frame, &part, 1, -1) != 0) {
        return false;
    }
    held->in.overhead_bytes = 0;
    turn->in_flight = (uint32_t)bytes.length;
    turn->has_told_end = bytes.length == 0;
    return true;
}

/* One frame is on its way at a time, so that a reply always has room. */
static void relay_input(struct aka_held *held)
{
    bool is_mute = aka_channel_is_mute(held->turn.channel);

    do {
        if (is_mute) {
            drop_input(held, held->turn.in_flight);
        }
        while (aka_input_read(held)) {
        }
    } while (send_input(held) && is_mute);
}

static bool has_waited_enough(const struct aka_held *held)
{
    return aka_output_is_empty(held)
           || (held->turn.wait == AKA_WAIT_FOR_ROOM
               && aka_output_credit(held) >= AKA_OUTPUT_MAX / 2);
}

void aka_turn_attend(struct aka_held *held)
{
    struct aka_turn *turn = &held->turn;

    if (turn->wants_input) {
        relay_input(held);
    }
    if (held->out.error && turn->has_output && !turn->has_aborted) {
        turn->has_aborted = true;
        reply(held, AKA_FRAME_ABORT);
    }
    else if (turn->has_aborted) {
        /* A WAIT that has crossed the ABORT has its answer in that. */
        stop_waiting(held);
    }
    else if (turn->wait != AKA_WAIT_FOR_NOTHING && has_waited_enough(held)) {
        reply(held, AKA_FRAME_GO_ON);
    }
    else if (turn->wait == AKA_WAIT_FOR_LOG && !held->is_deferred) {
        let_go_down_to(aka_gateway_is_draining() ? 0
                                                 : aka_gateway_patient_max());
    }
    if (aka_channel_is_mute(turn->channel) && aka_output_is_empty(held)) {
        shutdown(held->fd, SHUT_WR);
    }
}
