/* SPDX-License-Identifier: Apache-2.0 */
/* A stream is one request: its input, its output, its place in the queue and
 * its child. A protocol fills the input and empties the output. The stream
 * knows nothing of sockets or TLS. aka/gateway/frame.h has what it says to the
 * child.
 *
 *     RECEIVING ──> QUEUED <──> RUNNING ──> FINISHED
 *                     └────────────────────────^
 */
#ifndef AKA_GATEWAY_STREAM_H
#define AKA_GATEWAY_STREAM_H

#include "gateway/buffer.h"
#include "gateway/dispatch.h"
#include "gateway/output.h"

/* A stream may always have this much input: an ordinary request. */
#define AKA_INPUT_MIN 4096U

enum aka_stream_state {
    AKA_STREAM_RECEIVING, /* a worker would only wait for more of the request */
    AKA_STREAM_QUEUED,
    AKA_STREAM_RUNNING,
    AKA_STREAM_FINISHED, /* its child is through, but output may be left */
    AKA_STREAM_STATES
};

/* What a START has beside the stream's own input. */
struct aka_start_parts {
    struct aka_start start;
    struct aka_str memo;
    struct aka_str proxy_header;
    int socket; /* for the child to use itself, or -1 */
};

struct aka_stream;

struct aka_stream_events {
    /* A child is about to get it. `parts` is all zeroes, but for the socket. */
    void (*describe)(struct aka_stream *stream, struct aka_start_parts *parts);

    /* Names the request for the queue and the reports. The words stay valid
     * until the input changes. */
    void (*name)(const struct aka_stream *stream, struct aka_request *request);
    void (*locate)(const struct aka_stream *stream, struct aka_origin *origin);

    /* The value of its last header of that name, in any case, or nothing. */
    struct aka_str (*field)(const struct aka_stream *stream, const char *name);
};

/* The gateway's side of the exchange with a child. */
struct aka_stream_exchange {
    struct aka_channel *channel;
    uint64_t taken;     /* of input, as the child has last said */
    uint32_t in_flight; /* at the front of the input, and sent */
    enum aka_frame_wait wait;
    bool has_heard;
    bool has_output;
    bool has_socket;  /* so the child reads from the client itself */
    bool wants_input; /* or else, it has asked us for more */
    bool has_told_end;
    bool has_aborted;
    bool has_cancelled;
    bool is_tunnel;
    bool has_shut_down; /* its output, as a tunnel does, and still reads */
};

struct aka_stream {
    struct aka_source source;
    struct aka_link link; /* in the list that its state calls for */
    enum aka_stream_state state;
    const struct aka_stream_events *events;
    void *owner;              /* the protocol's; NULL once it has let go */
    struct aka_source *waker; /* is posted whenever the stream has changed */
    struct aka_entry entry;
    struct aka_stream_exchange exchange;
    uint8_t takebacks;
    bool is_early; /* it was queued before it was whole */

    /* The protocol keeps these up, and then calls aka_stream_advance(). */
    struct aka_buffer input;
    bool may_be_duplex; /* its body has no length, and may wait for output */
    bool has_input_ended;
    int input_error;           /* how it has: an errno value, or 0 */
    int64_t overhead_in_bytes; /* on the wire, that no child has been told of */
    int64_t sent_bytes;        /* on the wire */
    bool is_sending; /* it has taken output that has not reached the socket */
    bool is_pausing; /* it could send more, but others have their turn */

    struct aka_output output;

    /* As its child gave them when it began to wait for the download's end. */
    struct aka_buffer name;
    int64_t body_bytes;
    bool was_let_go;

    /* The index of the server that answers, if the child has said; or -1. */
    int64_t server;

    /* Once it is finished. With no child to say, only `then` is set. */
    struct aka_frame_end end;
    struct aka_buffer memo;
};

struct aka_stream *aka_stream_open(const struct aka_stream_events *events,
                                   void *owner, struct aka_source *waker);

/* How many more bytes the input may take just now. */
size_t aka_stream_room(const struct aka_stream *stream);
void aka_stream_add_input(struct aka_stream *stream, struct aka_str bytes);

/* Queues it. */
void aka_stream_submit(struct aka_stream *stream);

/* Queues one that is not whole yet, but that httpd may answer as it is. Only a
 * part of the pool is given to those. If that is taken, this returns false, and
 * the waker is posted when it is worth another try. */
bool aka_stream_submit_early(struct aka_stream *stream);

/* Its client has closed the connection, or its own half of it. */
void aka_stream_mark_gone(struct aka_stream *stream);

/* Passes input on, and answers a child that waits. */
void aka_stream_advance(struct aka_stream *stream);

/* The protocol is through with it, in whatever state. A child that still runs
 * it is told that the client has left, and keeps its slot until it ends. */
void aka_stream_release(struct aka_stream *stream);

/* Call after each iteration. It gives the next unfinished request its try. */
void aka_streams_review(void);

/* Frees the children that only wait for a download's end. */
void aka_streams_let_go(void);

/* Logs the true sizes of those downloads, as the process is about to end. */
void aka_streams_cut_off(void);

/* The stream that an entry of the queue is part of. */
static inline const struct aka_stream *
aka_stream_of(const struct aka_entry *entry)
{
    return AKA_CONTAINER_OF(entry, struct aka_stream, entry);
}

/* How many are in that state. */
uint32_t aka_streams_in(enum aka_stream_state state);

#endif
