/* SPDX-License-Identifier: Apache-2.0 */
/* A gateway: a process that holds connections, and never runs a handler. */
#ifndef AKA_GATEWAY_GATEWAY_H
#define AKA_GATEWAY_GATEWAY_H

#include "common/module.h"

#include <apr_buckets.h>

#include "aka/queue/queue.h"
#include "aka/runtime/connection.h"
#include "common/channel.h"
#include "common/sites.h"
#include "gateway/buffer.h"
#include "gateway/loop.h"

/* Its limits. docs/gateway.md says what happens at each. */

/* Output for one connection: nearly all generated pages are smaller. */
#define AKA_OUTPUT_MAX (512L * 1024)

/* Input, and again output, for all connections together. */
#define AKA_BUFFERS_MAX (64L * 1024 * 1024)

/* Past that, the input that each may still have: an ordinary request's. */
#define AKA_INPUT_MIN 4096U

/* Files of one response that are sent without a worker: its ranges. */
#define AKA_FILES_MAX 4U

/* What one connection may read or write before the others have their turn. */
#define AKA_TURN_BYTES (256L * 1024)

/* Children that wait for a download's end, and those that were given a request
 * before it was whole, may each be one in this many of the pool. */
#define AKA_PATIENT_SHARE 4U

/*          OPENING ──> HANDSHAKE
 *             │            │
 *             v            v
 *   ┌──────> IDLE ──> READING ──> QUEUED ──> SERVING ──> SENDING ──┐
 *   └───────────────────────────────────────────────────────┘      v
 *                              any ──> CLOSED <── LINGERING <── CLOSING
 */
enum aka_held_state {
    AKA_HELD_OPENING, /* for the PROXY protocol's header, or a sign of TLS */
    AKA_HELD_HANDSHAKE,
    AKA_HELD_IDLE,
    AKA_HELD_READING, /* a request has begun, and is not ready for a worker */
    AKA_HELD_QUEUED,
    AKA_HELD_SERVING,
    AKA_HELD_SENDING, /* what its child has left behind */
    AKA_HELD_CLOSING,
    AKA_HELD_LINGERING,
    AKA_HELD_CLOSED,
    AKA_HELD_STATES
};

/* A local address, and the servers that answer on it. */
struct aka_entrance {
    const struct aka_site *site; /* the first, whose limits apply */
    apr_array_header_t *sites;
    struct aka_head_limits limits;
    bool is_direct;
};

struct aka_input {
    struct aka_buffer bytes; /* of requests, that no child has taken */
    struct aka_buffer raw;   /* of TLS, that came with the opening */
    struct aka_buffer proxy; /* the PROXY protocol's header */
    struct aka_head head;
    bool is_readable;
    bool has_hung_up; /* the end of input lies behind what is readable */
    bool is_socket_dry;
    bool has_ended; /* also of what mod_ssl had */
    int error;
    int64_t turn_bytes;
    int64_t overhead_bytes; /* of TLS, that no child has been told of */

    /* For RequestReadTimeout and Timeout. */
    enum aka_stage_name stage_name;
    const struct aka_site *stage_site;
    aka_us stage_us; /* when that began */
    int64_t stage_bytes;
    aka_us heard_us;
    aka_us began_us; /* when its request line was whole */
};

struct aka_output {
    struct aka_buffer wire; /* as the socket is to get it */
    struct aka_piece *first;
    struct aka_piece *last;
    uint32_t piece_bytes;
    uint32_t files;
    struct aka_disk_read *read; /* that the first piece waits for */
    bool is_blocked;
    int error;
    int64_t sent_bytes; /* on the wire, since the exchange began */
    aka_us progress_us;
};

/* The gateway's side of an exchange with a child. */
struct aka_turn {
    struct aka_channel *channel;
    uint64_t taken;     /* of input, as the child has last said */
    uint32_t in_flight; /* at the front of the input, and sent */
    enum aka_frame_wait wait;
    bool has_heard;
    bool has_output;
    bool wants_input;
    bool has_told_end;
    bool has_aborted;
    uint8_t stray_events;
};

struct aka_held {
    struct aka_source source;
    struct aka_link link; /* in the list that its state calls for */
    enum aka_held_state state;
    int fd;
    union aka_sockaddr local;
    union aka_sockaddr peer;
    const struct aka_entrance *entrance;
    struct aka_ssl *tls;
    struct aka_connection core; /* which counts, and learns the gaps */
    struct aka_input in;
    struct aka_output out;
    struct aka_turn turn;
    struct aka_ticket ticket;
    enum {
        AKA_SENDER_UNKNOWN,
        AKA_SENDER_OTHER,
        AKA_SENDER_SELF
    } sender;

    bool is_deferred; /* it has more to do than one turn allows */
    bool expects_proxy;
    bool is_direct; /* it is its child's for good */
    bool is_early;  /* its request was given a worker before it was whole */
    bool is_late;   /* its request has timed out, which a child has to answer */
    aka_us queued_us;

    /* As its last child has left them. */
    enum aka_frame_end then;
    uint32_t keepalives;
    aka_us keep_alive_us;
    struct aka_buffer memo;
    const struct aka_site *site;

    aka_us since_us; /* in this state */
};

/* The first in a list of them, or NULL. */
static inline struct aka_held *aka_held_first(const struct aka_link *list)
{
    return aka_list_is_empty(list)
               ? NULL
               : AKA_AROUND(list->next, struct aka_held, link);
}

struct aka_gateway {
    uint32_t seat;
    apr_pool_t *pool;
    apr_bucket_alloc_t *buckets;
    uint32_t in_state[AKA_HELD_STATES];
    uint32_t held;
    uint32_t direct; /* of those, the ones that are being served so */
    uint32_t files;
    uint32_t descriptors_max; /* for connections and files together */
    int64_t input_bytes;
    int64_t output_bytes;
};

extern struct aka_gateway aka_gateway;

/* Whether it takes no newcomer, and exits when its connections are through. */
static inline bool aka_gateway_is_draining(void)
{
    return aka_slots_phase(&aka_gateways.slots) != AKA_PHASE_RUNNING;
}

static inline uint32_t aka_gateway_patient_max(void)
{
    return (aka_gateways.workers + AKA_PATIENT_SHARE / 2) / AKA_PATIENT_SHARE;
}

static inline int64_t aka_gateway_spare_descriptors(void)
{
    return (int64_t)aka_gateway.descriptors_max - aka_gateway.held
           - aka_gateway.files;
}

/* accept.c: the listeners. */
void aka_accept_start(void);

/* Opens or shuts them, as descriptors and the other gateways require. */
void aka_accept_review(void);
bool aka_accept_is_open(void);

/* Whether every gateway is nearly out of descriptors, or stalled. */
bool aka_accept_lacks_room(void);
void aka_accept_stop(void);

/* held.c: a connection's states. */

/* Takes `fd` over. */
void aka_held_open(int fd, const union aka_sockaddr *peer);
void aka_held_enter(struct aka_held *held, enum aka_held_state state);

/* Does all that can be done for it now, and sets its next deadline. */
void aka_held_advance(struct aka_held *held);

/* Has it advanced again, after the others' turn. */
void aka_held_defer(struct aka_held *held);

/* Its child is through, or gone. `end` is NULL for a crash. */
void aka_held_finish(struct aka_held *held, const struct aka_frame *end);

/* Answers a request that has left the queue with a 503, and then closes. */
void aka_held_refuse(struct aka_held *held);

/* It must have no child, and be in no queue. */
void aka_held_close(struct aka_held *held);

/* entrance.c: what a connection's address means. It sets the entrance, whether
 * the connection is direct or expects a PROXY header, and returns false if it
 * has no address. */
bool aka_entrance_find(struct aka_held *held);

/* The server that a request's Host header names. */
const struct aka_site *aka_entrance_site(const struct aka_entrance *entrance,
                                         struct aka_word host);

/* input.c: reading from a client. */

/* Adds to `in.bytes`. Returns false if there is no more for now, or no room. */
bool aka_input_read(struct aka_held *held);

/* How much `in.bytes` may have just now. */
uint32_t aka_input_max(void);

/* Makes `in.bytes` the first bytes of TLS. False if mod_ssl refuses. */
bool aka_input_start_tls(struct aka_held *held);

/* Returns false at the end of input. */
bool aka_input_discard(struct aka_held *held);

void aka_input_time(struct aka_held *held, enum aka_stage_name name,
                    const struct aka_site *site);

/* When httpd would stop waiting for more of a handshake or a request. */
aka_us aka_input_due_us(const struct aka_held *held);
void aka_input_clear(struct aka_held *held);

/* output.c: writing to a client. */
void aka_output_add(struct aka_held *held, struct aka_word bytes);

/* Takes `fd` over. False if it is no file that may be read. */
bool aka_output_add_file(struct aka_held *held, const struct aka_frame *frame,
                         int fd);

/* For mod_ssl's records. Follow each call of mod_ssl's by the second. */
void aka_output_put_record(struct aka_held *held, struct aka_word bytes);
void aka_output_send_records(struct aka_held *held);

void aka_output_pump(struct aka_held *held);
void aka_output_fail(struct aka_held *held, int error);
bool aka_output_is_empty(const struct aka_held *held);

/* How much more a child may add before it has to wait. */
int64_t aka_output_credit(const struct aka_held *held);

/* When httpd would give up on a client that does not read. */
aka_us aka_output_due_us(const struct aka_held *held);

/* report.c: call at each beat. */
void aka_report_beat(void);

/* channels.c: the children. */
bool aka_channels_start(int door);
void aka_channels_stop(void);
uint32_t aka_channels_count(void);

/* A free child, or NULL. Whoever takes its slot first has it. */
struct aka_channel *aka_channels_find(void);

/* For aka_footprint_read(), or -1. */
int aka_channels_footprint(uint32_t slot);

/* Sends a bare frame to that child. False unless it is free. */
bool aka_channels_tell(uint32_t slot, enum aka_frame_type type);
uint32_t aka_channel_slot(const struct aka_channel *channel);

/* Returns 0 or an errno value. */
int aka_channel_say(struct aka_channel *channel, const struct aka_frame *frame,
                    const struct iovec *parts, size_t count, int descriptor);

/* Whether its child has shut its output down, as a tunnel does. */
bool aka_channel_is_mute(const struct aka_channel *channel);

/* The connection that it serves from now on, or NULL. */
void aka_channel_attach(struct aka_channel *channel, struct aka_held *held);
void aka_channel_close(struct aka_channel *channel);

/* Sends the coldest spare child to look at prefork's pod. */
void aka_channels_check(void);

/* Closes those of idle children, from the coldest, until `keep` are left. */
void aka_channels_dismiss(uint32_t keep);

/* turn.c: a connection's exchange with a child. */

/* False if that child has gone, and the request has not begun. */
bool aka_turn_start(struct aka_held *held, struct aka_channel *channel);

/* False for a frame that is out of place. It takes the descriptor over. */
bool aka_turn_take(struct aka_held *held, const struct aka_frame *frame,
                   struct aka_word data, int descriptor);

/* The channel has closed. `was_unread` if the child left frames in it. */
void aka_turn_break(struct aka_held *held, bool was_unread);

/* Passes input on, and answers a child that waits. */
void aka_turn_attend(struct aka_held *held);

/* Frees the children that only wait for a download's end. Returns how many. */
uint32_t aka_turn_let_go(void);

/* dispatch.c: the only place where requests wait for a worker. */
bool aka_dispatch_start(void);
void aka_dispatch_add_child(uint32_t slot);
void aka_dispatch_remove_child(uint32_t slot);

/* For aka_queue_visit(). Each of its tickets is that of a struct aka_held. */
const struct aka_queue *aka_dispatch_queue(void);

/* Each connection that enters AKA_HELD_QUEUED is added. One whose child has
 * gone before it began is added again. */
void aka_dispatch_add(struct aka_held *held, bool is_again);

/* Notes whether the client of one that waits has left. */
void aka_dispatch_attend(struct aka_held *held);

/* For each that has been started, when its child is through or gone. */
void aka_dispatch_finish(struct aka_held *held);

/* Starts what may start. Call after each turn of the loop. */
void aka_dispatch_run(void);

/* When to call that again, if nothing else happens. */
aka_us aka_dispatch_due_us(void);

/* Closes all that wait, as no child will come. */
void aka_dispatch_abandon(void);

#endif
