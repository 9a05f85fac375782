/* SPDX-License-Identifier: Apache-2.0 */
/* The server's side of one HTTP/2 connection, on libnghttp2. It turns a
 * client's frames into each stream's records, and a stream's records into
 * frames. It does no I/O, and trusts neither the client nor the output that it
 * pulls.
 *
 * The owner is called only from within aka_http2_receive(), aka_http2_send()
 * and aka_http2_destroy(), and calls none of those three from there. */
#ifndef AKA_HTTP2_SESSION_H
#define AKA_HTTP2_SESSION_H

#include <sys/types.h>

#include "aka/http2/limits.h"
#include "aka/http2/record.h"
#include "aka/list.h"

#define AKA_HTTP2_FRAME_HEADER_BYTES 9U
#define AKA_HTTP2_FRAME_MAX (AKA_HTTP2_FRAME_HEADER_BYTES + 16384U)

struct aka_http2_session;

/* Of the response. A stream only moves down this list. */
enum aka_http2_phase {
    AKA_HTTP2_HEAD,
    AKA_HTTP2_BODY,
    AKA_HTTP2_DONE /* libnghttp2 has all of it, or a reset */
};

/* The owner provides the memory, as zeroes, and may read these first members.
 */
struct aka_http2_stream {
    struct aka_link link;
    int32_t id;
    bool has_whole_request;
    bool is_answered; /* the response's last frame has been sent */
    bool is_reset;
    enum aka_http2_phase phase;

    size_t input_bytes;  /* of records that the owner still holds */
    size_t window_bytes; /* of DATA, which the client has not been given back */
    uint32_t added_window_bytes; /* beyond what each stream begins with */
    bool has_wide_window;

    int32_t weight;
    bool has_priority_field;
    bool is_sequential; /* it is of no use to the client until it is whole */
    uint64_t last_turn; /* 0 until it has sent DATA */

    bool may_have_output;
    bool is_deferred;
    struct aka_record record; /* of output */
    size_t header_got;
    size_t payload_got;
    char *fields;
};

struct aka_http2_calls {
    /* A request's head has come, and is its first input. */
    struct aka_http2_stream *(*open)(void *owner);

    /* Appends a record to the stream's input. False refuses a request that
     * has not begun to run, so that the client may send it again. */
    bool (*input)(struct aka_http2_stream *stream, struct aka_record record,
                  struct aka_str payload);

    /* Takes up to `size` bytes of its output. Returns 0 if there are none yet,
     * and -1 if there will be no more. */
    ssize_t (*output)(struct aka_http2_stream *stream, char *to, size_t size);

    /* The session has forgotten the stream. */
    void (*close)(struct aka_http2_stream *stream);
};

/* `model` is the start of each stream's HEAD record. NULL without memory. */
struct aka_http2_session *aka_http2_create(const struct aka_http2_calls *calls,
                                           void *owner,
                                           const struct aka_http2_head *model);
void aka_http2_destroy(struct aka_http2_session *session);

/* Takes all of the client's bytes. After an error, only a GOAWAY is sent. */
void aka_http2_receive(struct aka_http2_session *session, struct aka_str bytes,
                       aka_us now_us);

/* Writes whole frames until there are none left, or they fill `size`, and
 * returns their length. The last may overshoot that by AKA_HTTP2_FRAME_MAX. */
size_t aka_http2_send(struct aka_http2_session *session, char *to, size_t size);

/* Ask after aka_http2_send(). An aborted session does not wait for its GOAWAY
 * to find room. */
bool aka_http2_is_over(const struct aka_http2_session *session);

/* Whether the client is in the middle of a request's fields. */
bool aka_http2_is_reading_head(const struct aka_http2_session *session);

/* What the client has sent too much of, if that has ended the session. */
const char *aka_http2_excess(const struct aka_http2_session *session);

/* Of all its streams' input, what no child has taken. */
size_t aka_http2_input_bytes(const struct aka_http2_session *session);

size_t aka_http2_memory_bytes(const struct aka_http2_session *session);

/* Tells the client to open no more streams. Those already on their way are
 * still taken until it answers a PING, or until aka_http2_stop_accepting(). */
void aka_http2_announce_close(struct aka_http2_session *session);
void aka_http2_stop_accepting(struct aka_http2_session *session);

/* Ends the session with all its streams. `excess` may be NULL. */
void aka_http2_abort(struct aka_http2_session *session, const char *excess);

/* Call when output() would no longer return 0. */
void aka_http2_output_ready(struct aka_http2_session *session,
                            struct aka_http2_stream *stream);

enum aka_http2_block {
    AKA_HTTP2_UNBLOCKED,
    AKA_HTTP2_BLOCKED_ALONE, /* by its own window */
    AKA_HTTP2_BLOCKED_ALL    /* by the connection's */
};

/* Which of the client's windows keeps the stream's next bytes back. */
enum aka_http2_block aka_http2_block_of(const struct aka_http2_session *session,
                                        const struct aka_http2_stream *stream);

/* Whether the client can send no more of its body until some is taken. */
bool aka_http2_is_full(const struct aka_http2_session *session,
                       const struct aka_http2_stream *stream);

/* A child has taken all of the stream's input but `left_bytes`. It gets a wide
 * window if fewer than `wide_max` of the session's streams have one. */
void aka_http2_input_taken(struct aka_http2_session *session,
                           struct aka_http2_stream *stream, size_t left_bytes,
                           unsigned wide_max);

/* Shrinks the windows of all streams that no child reads, or restores them. */
void aka_http2_set_narrow(struct aka_http2_session *session, bool is_narrow);

/* A stream stays open after its response while the client goes on sending. A
 * reset with no error then tells it to stop, and to keep the response. */
void aka_http2_reset(struct aka_http2_session *session,
                     struct aka_http2_stream *stream, uint32_t error);

#endif
