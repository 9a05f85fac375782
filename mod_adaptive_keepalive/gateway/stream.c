/* SPDX-License-Identifier: Apache-2.0 */
/* Input stays in its buffer until the child says that it has taken it. So a
 * request whose child was just leaving is not lost, and neither is the next one
 * if it crosses the END. */
#include "gateway/stream.h"

#include <errno.h>

#include "gateway/allowance.h"
#include "gateway/notices.h"

/* Children that wait for a download's end, and those that were given a request
 * before it was whole, may each be one in this many of the pool. */
#define WAITING_SHARE 4U

/* The wait for a child to read its START doubles each time, this often. */
#define TAKEBACKS_MAX 8U

static uint32_t in_state[AKA_STREAM_STATES];

/* Those whose children wait only for the log's sake, oldest first. */
static struct aka_link downloads = AKA_EMPTY_LIST(downloads);

/* Those whose children were let go, and have logged them as whole. */
static struct aka_link let_go = AKA_EMPTY_LIST(let_go);

/* Those that would be early, if it were their turn. */
static struct aka_link unfinished = AKA_EMPTY_LIST(unfinished);

/* This gateway's part of what all of them count together. */
static uint32_t tallies[AKA_TALLIES];

static uint32_t waiting_max(void)
{
    return (aka_gateways.workers + WAITING_SHARE / 2) / WAITING_SHARE;
}

static void add_to(enum aka_tally tally, int change)
{
    tallies[tally] += (uint32_t)change;
    aka_slots_set_tally(&aka_gateways.slots, aka_gateway.index, tally,
                        tallies[tally]);
}

static uint32_t total_of(enum aka_tally tally)
{
    return aka_slots_total(&aka_gateways.slots, tally);
}

uint32_t aka_streams_in(enum aka_stream_state state)
{
    return in_state[state];
}

static void wake(const struct aka_stream *stream)
{
    if (stream->owner) {
        aka_loop_post(stream->waker);
    }
}

static void enter(struct aka_stream *stream, enum aka_stream_state state)
{
    static const unsigned moves[AKA_STREAM_STATES] = {
        [AKA_STREAM_RECEIVING] = AKA_TO(AKA_STREAM_QUEUED),
        [AKA_STREAM_QUEUED] =
            AKA_TO(AKA_STREAM_RUNNING) | AKA_TO(AKA_STREAM_FINISHED),
        [AKA_STREAM_RUNNING] =
            AKA_TO(AKA_STREAM_QUEUED) | AKA_TO(AKA_STREAM_FINISHED)};

    AKA_ASSERT_MOVE(moves, stream->state, state);
    in_state[stream->state]--;
    in_state[state]++;
    stream->state = state;
}

static void end_early(struct aka_stream *stream)
{
    if (!stream->is_early) {
        return;
    }
    stream->is_early = false;
    add_to(AKA_TALLY_EARLY, -1);
    if (total_of(AKA_TALLY_EARLY) + 1 >= waiting_max()) {
        aka_gateways_wake();
    }
}

/* One whose client may need an answer to go on has only to leave that share. */
static bool may_be_early(const struct aka_stream *stream)
{
    int64_t share = aka_max(waiting_max(), 1);

    return total_of(AKA_TALLY_EARLY)
           < (stream->may_be_duplex ? aka_max(aka_gateways.workers - share, 1)
                                    : share);
}

void aka_streams_review(void)
{
    struct aka_stream *stream =
        aka_list_is_empty(&unfinished)
            ? NULL
            : AKA_CONTAINER_OF(unfinished.next, struct aka_stream, link);

    if (stream && may_be_early(stream)) {
        aka_unlink(&stream->link);
        wake(stream);
    }
}

static void drop_output(struct aka_stream *stream)
{
    aka_output_fail(&stream->output, ECONNABORTED);
    if (stream->was_let_go && stream->output.lost_bytes > 0) {
        aka_log_short_download(aka_buffer_bytes(&stream->name),
                               stream->body_bytes, stream->output.lost_bytes);
    }
}

void aka_streams_cut_off(void)
{
    for (struct aka_link *link = let_go.next; link != &let_go;
         link = link->next) {
        drop_output(AKA_CONTAINER_OF(link, struct aka_stream, link));
    }
}

static void destroy(struct aka_stream *stream)
{
    aka_unlink(&stream->link);
    end_early(stream);
    drop_output(stream);
    aka_buffer_clear(&stream->name, &aka_holdings.input_bytes);
    aka_buffer_clear(&stream->input, &aka_holdings.input_bytes);
    aka_buffer_clear(&stream->memo, &aka_holdings.input_bytes);
    in_state[stream->state]--;
    aka_holdings.state_bytes -= (int64_t)sizeof *stream;
    aka_loop_free(&stream->source);
}

static void finish(struct aka_stream *stream, struct aka_frame_end end)
{
    stream->end = end;
    enter(stream, AKA_STREAM_FINISHED);
    end_early(stream);
    wake(stream);
    if (!stream->owner) {
        destroy(stream);
    }
}

static void enqueue(struct aka_stream *stream)
{
    if (!stream->owner) {
        finish(stream, (struct aka_frame_end){.then = AKA_THEN_DROP});
        return;
    }
    enter(stream, AKA_STREAM_QUEUED);
    aka_dispatch_add(&stream->entry);
}

void aka_stream_submit(struct aka_stream *stream)
{
    aka_unlink(&stream->link);
    enqueue(stream);
}

bool aka_stream_submit_early(struct aka_stream *stream)
{
    if (!may_be_early(stream)) {
        if (!stream->link.next) {
            aka_link_before(stream->may_be_duplex ? unfinished.next
                                                  : &unfinished,
                            &stream->link);
        }
        return false;
    }
    aka_stream_submit(stream);
    add_to(AKA_TALLY_EARLY, 1);
    stream->is_early = true;
    return true;
}

void aka_stream_mark_gone(struct aka_stream *stream)
{
    if (stream->state == AKA_STREAM_QUEUED) {
        aka_dispatch_mark_gone(&stream->entry);
    }
}

size_t aka_stream_room(const struct aka_stream *stream)
{
    int64_t most = aka_holdings.input_bytes < aka_allowance_buffer_bytes()
                       ? AKA_FRAME_DATA_MAX
                       : AKA_INPUT_MIN;

    return (size_t)aka_max(most - stream->input.length, 0);
}

void aka_stream_add_input(struct aka_stream *stream, struct aka_str bytes)
{
    aka_buffer_append(&stream->input, bytes, &aka_holdings.input_bytes);
}

static struct iovec part_of(struct aka_str bytes)
{
    return (struct iovec){(void *)bytes.text, bytes.length};
}

/* What a child may be sent at once. */
static struct aka_str next_input(const struct aka_stream *stream)
{
    struct aka_str bytes = aka_buffer_bytes(&stream->input);

    bytes.length = (size_t)aka_min((int64_t)bytes.length, AKA_FRAME_DATA_MAX);
    return bytes;
}

static void drop_input(struct aka_stream *stream, uint32_t length)
{
    aka_buffer_drop(&stream->input, length, &aka_holdings.input_bytes);
    stream->exchange.in_flight -= length;
    stream->exchange.taken += length;
}

static bool is_all_sent(const struct aka_stream *stream)
{
    return aka_output_is_empty(&stream->output) && !stream->is_sending;
}

static void stop_waiting(struct aka_stream *stream)
{
    if (stream->exchange.wait == AKA_WAIT_FOR_LOG) {
        aka_unlink(&stream->link);
        add_to(AKA_TALLY_DOWNLOADS, -1);
    }
    stream->exchange.wait = AKA_WAIT_FOR_NOTHING;
}

static void reply(struct aka_stream *stream, enum aka_frame_type type)
{
    const struct aka_frame frame = {
        .type = type,
        .reply = {.credit_bytes = aka_output_credit(&stream->output),
                  .sent_bytes = stream->sent_bytes,
                  .is_all_sent = is_all_sent(stream),
                  .has_input = stream->has_input_ended && !stream->input_error
                               && stream->input.length > 0,
                  .error = stream->output.error}};

    stop_waiting(stream);
    aka_channel_say(stream->exchange.channel, &frame, NULL, 0, -1);
}

/* Past any bound, it keeps its worker as it would on stock. */
static bool may_let_go(const struct aka_output *out)
{
    return out->files <= AKA_FILES_MAX && aka_allowance_spare_descriptors() >= 0
           && (out->files > 0 || aka_output_credit(out) >= 0)
           && out->bytes <= AKA_OUTPUT_MAX;
}

static void let_go_down_to(uint32_t count)
{
    struct aka_link *next = downloads.next;

    while (next != &downloads && total_of(AKA_TALLY_DOWNLOADS) > count) {
        struct aka_stream *stream =
            AKA_CONTAINER_OF(next, struct aka_stream, link);

        next = next->next;
        if (may_let_go(&stream->output)) {
            stream->was_let_go = true;
            reply(stream, AKA_FRAME_GO_ON);
            aka_link_before(&let_go, &stream->link);
        }
    }
}

void aka_streams_let_go(void)
{
    let_go_down_to(0);
}

/* One that has not run must not teach the queue that its route is quick. */
static void end_exchange(struct aka_stream *stream, bool has_run)
{
    stop_waiting(stream);
    stream->exchange.channel = NULL;
    aka_loop_wake_at(&stream->source, AKA_NEVER);
    if (has_run) {
        aka_dispatch_finish(&stream->entry);
    }
    else {
        aka_dispatch_remove(&stream->entry);
    }
}

/* What the child has taken and not used goes back before what it never took. */
static void take_back_input(struct aka_stream *stream, struct aka_str unused)
{
    int64_t *total = &aka_holdings.input_bytes;
    struct aka_buffer input = {0};

    if (unused.length > 0) {
        aka_buffer_append(&input, unused, total);
        aka_buffer_append(&input, aka_buffer_bytes(&stream->input), total);
        aka_buffer_clear(&stream->input, total);
        stream->input = input;
    }
}

static void take_end(struct aka_stream *stream, const struct aka_frame *frame,
                     struct aka_str data, bool has_begun)
{
    struct aka_channel *channel = stream->exchange.channel;
    struct aka_frame_end end = frame->end;

    end_exchange(stream,
                 end.then != AKA_THEN_RETRY && end.then != AKA_THEN_REFUSE);
    aka_channel_detach(channel);
    if (end.then == AKA_THEN_RETRY && !has_begun && frame->taken == 0) {
        enqueue(stream);
        return;
    }
    if (end.then == AKA_THEN_RETRY) {
        end.then = AKA_THEN_DROP;
    }
    aka_buffer_append(&stream->memo,
                      (struct aka_str){data.text, end.memo_bytes},
                      &aka_holdings.input_bytes);
    take_back_input(stream, (struct aka_str){data.text + end.memo_bytes,
                                             data.length - end.memo_bytes});
    finish(stream, end);
}

static bool is_in_place(const struct aka_stream *stream,
                        const struct aka_frame *frame)
{
    const struct aka_stream_exchange *exchange = &stream->exchange;

    return frame->type != AKA_FRAME_JOIN
           && exchange->wait == AKA_WAIT_FOR_NOTHING
           && frame->taken - exchange->taken <= exchange->in_flight
           && (frame->type != AKA_FRAME_FILE
               || stream->output.files <= AKA_FILES_MAX)
           && stream->output.bytes <= 2 * AKA_OUTPUT_MAX;
}

static void start_waiting(struct aka_stream *stream,
                          const struct aka_frame *frame, struct aka_str name)
{
    /* A WAIT that has crossed the ABORT has its answer in that. */
    if (stream->exchange.has_aborted) {
        return;
    }
    stream->exchange.wait = frame->wait.what;
    if (frame->wait.what == AKA_WAIT_FOR_LOG) {
        aka_buffer_clear(&stream->name, &aka_holdings.input_bytes);
        aka_buffer_append(&stream->name, name, &aka_holdings.input_bytes);
        stream->body_bytes = frame->wait.body_bytes;
        aka_unlink(&stream->link);
        aka_link_before(&downloads, &stream->link);
        add_to(AKA_TALLY_DOWNLOADS, 1);
    }
}

static bool on_frame(void *owner, const struct aka_frame *frame,
                     struct aka_str data, int descriptor)
{
    struct aka_stream *stream = owner;
    struct aka_stream_exchange *exchange = &stream->exchange;
    bool has_begun = exchange->has_heard;

    exchange->has_heard = true;
    if (!is_in_place(stream, frame)) {
        aka_file_discard(descriptor);
        return false;
    }
    /* Another generation numbers its servers in its own way. */
    if (aka_channel_child(exchange->channel)->generation
        == aka_gateways.generation) {
        stream->server = frame->vhost;
    }
    drop_input(stream, (uint32_t)(frame->taken - exchange->taken));
    exchange->wants_input |=
        frame->type == AKA_FRAME_MORE && !exchange->has_socket;
    exchange->is_tunnel = frame->is_tunnel;
    exchange->has_output |=
        frame->type == AKA_FRAME_OUTPUT || frame->type == AKA_FRAME_FILE;
    switch (frame->type) {
    case AKA_FRAME_OUTPUT:
        aka_output_add(&stream->output, data);
        break;
    case AKA_FRAME_FILE:
        if (!aka_output_add_file(&stream->output, &frame->file, descriptor)) {
            return false;
        }
        break;
    case AKA_FRAME_WAIT:
        start_waiting(stream, frame, data);
        break;
    case AKA_FRAME_ECHO:
        aka_channel_say(exchange->channel, frame, NULL, 0, -1);
        break;
    case AKA_FRAME_DUPLEX:
        /* It is no slow upload, but a stream that has need of its worker. */
        end_early(stream);
        break;
    case AKA_FRAME_END:
        take_end(stream, frame, data, has_begun);
        return true;
    default:
        break;
    }
    wake(stream);
    if (!stream->owner) {
        aka_stream_advance(stream);
    }
    return true;
}

/* A tunnel shuts its socket down for writing, and goes on reading. */
static bool on_shutdown(void *owner)
{
    struct aka_stream *stream = owner;

    stream->exchange.has_shut_down =
        stream->owner && !stream->exchange.has_socket;
    wake(stream);
    return stream->exchange.has_shut_down;
}

/* Until the child has spoken, only a CANCEL can follow its START. */
static void on_break(void *owner, bool was_unread)
{
    struct aka_stream *stream = owner;
    bool has_begun = !was_unread || stream->exchange.has_heard;

    end_exchange(stream, has_begun);
    if (!has_begun && !stream->exchange.has_cancelled) {
        enqueue(stream);
    }
    else {
        finish(stream, (struct aka_frame_end){.then = AKA_THEN_DROP});
    }
}

static void await_reading(struct aka_stream *stream)
{
    aka_loop_wake_at(&stream->source,
                     aka_loop_now_us + (AKA_CANCEL_US << stream->takebacks));
}

/* A child that is stopped, as by a debugger, looks free and never begins. */
static void on_silence(struct aka_source *source, uint32_t events)
{
    struct aka_stream *stream = (struct aka_stream *)source;
    struct aka_channel *channel = stream->exchange.channel;

    (void)events;
    if (stream->state != AKA_STREAM_RUNNING || stream->exchange.has_heard
        || !aka_channel_has_unread(channel)) {
        return;
    }
    if (!aka_pool_find()) {
        await_reading(stream);
        return;
    }
    stream->takebacks += stream->takebacks < TAKEBACKS_MAX;
    stream->exchange.has_cancelled = true;
    if (aka_channel_cancel(channel)) {
        aka_channel_close(channel);
        end_exchange(stream, false);
        enqueue(stream);
    }
}

static int send_start(struct aka_stream *stream, struct aka_channel *channel,
                      struct aka_start_parts *parts)
{
    struct aka_start *start = &parts->start;
    const struct iovec all[] = {{start, sizeof *start},
                                part_of(parts->memo),
                                part_of(parts->proxy_header),
                                part_of(next_input(stream))};

    start->generation = aka_gateways.generation;
    start->memo_bytes = (uint32_t)parts->memo.length;
    start->proxy_bytes = (uint32_t)parts->proxy_header.length;
    start->has_socket =
        parts->socket >= 0
        && (start->is_direct || !aka_channel_child(channel)->needs_relay);
    start->sent_us = aka_loop_now_us;
    start->waited_us = aka_loop_now_us - stream->entry.queued_us;
    start->retry_after_s = aka_dispatch_retry_after_s(&stream->entry);
    start->credit_bytes = aka_output_credit(&stream->output);
    start->overhead_in_bytes += stream->overhead_in_bytes;
    start->overhead_out_bytes = stream->sent_bytes;
    return aka_channel_say(
        channel, &(struct aka_frame){.type = AKA_FRAME_START}, all,
        AKA_COUNT_OF(all), start->has_socket ? parts->socket : -1);
}

static bool on_start(struct aka_entry *entry, struct aka_channel *channel)
{
    static const struct aka_channel_events events = {on_frame, on_shutdown,
                                                     on_break};
    struct aka_stream *stream =
        AKA_CONTAINER_OF(entry, struct aka_stream, entry);
    struct aka_start_parts parts = {.socket = -1};

    stream->events->describe(stream, &parts);
    if (send_start(stream, channel, &parts) != 0) {
        aka_channel_close(channel);
        return false;
    }
    stream->exchange = (struct aka_stream_exchange){
        .channel = channel,
        .in_flight = (uint32_t)next_input(stream).length,
        .has_socket = parts.start.has_socket};
    stream->overhead_in_bytes = 0;
    stream->sent_bytes = 0;
    aka_channel_attach(channel, &events, stream);
    enter(stream, AKA_STREAM_RUNNING);
    await_reading(stream);
    return true;
}

static void on_refusal(struct aka_entry *entry, enum aka_then then)
{
    finish(AKA_CONTAINER_OF(entry, struct aka_stream, entry),
           (struct aka_frame_end){.then = then});
}

static void describe(struct aka_entry *entry, struct aka_request *request,
                     struct aka_origin *origin)
{
    const struct aka_stream *stream = aka_stream_of(entry);

    stream->events->name(stream, request);
    stream->events->locate(stream, origin);
}

static struct aka_str field(struct aka_entry *entry, const char *name)
{
    return aka_stream_of(entry)->events->field(aka_stream_of(entry), name);
}

struct aka_stream *aka_stream_open(const struct aka_stream_events *events,
                                   void *owner, struct aka_source *waker)
{
    static const struct aka_entry_events entry_events = {describe, field,
                                                         on_start, on_refusal};
    struct aka_stream *stream = ap_malloc(sizeof *stream);

    *stream = (struct aka_stream){.source.on_event = on_silence,
                                  .events = events,
                                  .owner = owner,
                                  .waker = waker,
                                  .entry.events = &entry_events,
                                  .server = -1};
    aka_output_init(&stream->output, waker);
    in_state[AKA_STREAM_RECEIVING]++;
    aka_holdings.state_bytes += (int64_t)sizeof *stream;
    return stream;
}

/* Part of a TLS record has come, which earns its client time. */
static bool has_news(const struct aka_stream *stream)
{
    return stream->overhead_in_bytes > 0
           && !aka_channel_has_unread(stream->exchange.channel);
}

/* One frame is on its way at a time, so that a reply always has room. */
static void send_input(struct aka_stream *stream)
{
    struct aka_stream_exchange *exchange = &stream->exchange;
    struct aka_str bytes = next_input(stream);
    struct iovec part = part_of(bytes);
    const struct aka_frame frame = {
        .type = AKA_FRAME_INPUT,
        .input = {stream->overhead_in_bytes,
                  bytes.length == 0 && stream->has_input_ended,
                  stream->input_error}};

    if (exchange->in_flight > 0 || exchange->has_told_end
        || (bytes.length == 0 && !stream->has_input_ended && !has_news(stream))
        || aka_channel_say(exchange->channel, &frame, &part, 1, -1) != 0) {
        return;
    }
    stream->overhead_in_bytes = 0;
    exchange->in_flight = (uint32_t)bytes.length;
    exchange->has_told_end = frame.input.has_ended;
    /* A child that can say no more cannot say what it has taken. */
    if (exchange->has_shut_down && bytes.length > 0) {
        wake(stream);
    }
}

static bool has_waited_enough(const struct aka_stream *stream)
{
    return is_all_sent(stream)
           || (stream->exchange.wait == AKA_WAIT_FOR_ROOM
               && aka_output_credit(&stream->output) >= AKA_OUTPUT_MAX / 2);
}

void aka_stream_advance(struct aka_stream *stream)
{
    struct aka_stream_exchange *exchange = &stream->exchange;

    if (stream->state != AKA_STREAM_RUNNING) {
        return;
    }
    if (exchange->has_shut_down && exchange->in_flight > 0) {
        drop_input(stream, exchange->in_flight);
        wake(stream);
    }
    if (exchange->wants_input) {
        send_input(stream);
    }
    /* Both ways have ended. The close keeps the channel readable for that. */
    if (exchange->has_shut_down && (exchange->has_told_end || !stream->owner)) {
        aka_channel_close(exchange->channel);
        on_break(stream, false);
        return;
    }
    if (exchange->has_aborted) {
        return;
    }
    /* As on stock, a script learns of it only when it writes. */
    if (stream->output.error && exchange->has_output) {
        exchange->has_aborted = true;
        reply(stream, AKA_FRAME_ABORT);
    }
    else if (exchange->wait != AKA_WAIT_FOR_NOTHING
             && has_waited_enough(stream)) {
        reply(stream, AKA_FRAME_GO_ON);
    }
    else if (exchange->wait == AKA_WAIT_FOR_LOG && !stream->is_pausing) {
        let_go_down_to(aka_gateway_is_draining() ? 0 : waiting_max());
    }
}

void aka_stream_release(struct aka_stream *stream)
{
    stream->owner = NULL;
    if (stream->state == AKA_STREAM_QUEUED) {
        aka_dispatch_remove(&stream->entry);
    }
    if (stream->state != AKA_STREAM_RUNNING) {
        destroy(stream);
        return;
    }
    aka_output_fail(&stream->output, ECONNRESET);
    stream->is_sending = false;
    if (!stream->has_input_ended) {
        stream->has_input_ended = true;
        stream->input_error = ECONNRESET;
    }
    aka_stream_advance(stream);
}
