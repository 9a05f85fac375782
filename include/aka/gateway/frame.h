/* SPDX-License-Identifier: Apache-2.0 */
/* What a gateway and a child say to each other. A frame is one message on a
 * SOCK_SEQPACKET socket: this header, perhaps bytes, and perhaps a descriptor.
 * Both ends are forks of one parent, and have the same AKA_CHANNEL_VERSION.
 *
 *     gateway                          child
 *                                <-    JOIN, on the gateway's join socket
 *                                <-    JOIN, with a way to measure the child
 *     START                      ->
 *     CANCEL, if that lies unread ->
 *     INPUT, once it has heard   <-    MORE
 *                                <-    OUTPUT, FILE, DUPLEX
 *     GO_ON or ABORT, for each   <-    WAIT
 *     ECHO                       <-    ECHO
 *                                <-    END
 *
 * ABORT may also come unasked. Whatever crosses an END is dropped. */
#ifndef AKA_FRAME_H
#define AKA_FRAME_H

#include <netinet/in.h>

#include "aka/gateway/head.h"

/* Raise it with any change to these structs, or to what gateways and children
 * share in memory. Generations that differ in it do not work together. */
#define AKA_CHANNEL_VERSION 4U

/* A START that has lain unread this long may have a CANCEL behind it. */
#define AKA_CANCEL_US (100 * AKA_MS)

/* The most that a gateway takes in ahead of a child, and so the most that a
 * request can have and still be waited for. Also the most output in a frame. */
#define AKA_FRAME_DATA_MAX 65536U

#define AKA_MEMO_MAX 1024U
#define AKA_REQUEST_NAME_MAX 256U

enum aka_frame_type {
    /* From a child. */
    AKA_FRAME_JOIN, /* with one end of a new channel, and then first in that */
    AKA_FRAME_MORE, /* asks for input, as it has no socket */
    AKA_FRAME_OUTPUT, /* with bytes for the client */
    AKA_FRAME_FILE,   /* with a descriptor to send from */
    AKA_FRAME_WAIT,   /* perhaps with a name for the request, for the log */
    AKA_FRAME_ECHO,   /* is sent back, to make the channel readable */
    AKA_FRAME_DUPLEX, /* a response has begun before its chunked request ends */
    AKA_FRAME_END,    /* with the memo, and then input that was left over */

    /* From a gateway. */
    AKA_FRAME_START, /* with a struct aka_start; see there for what follows */
    AKA_FRAME_CANCEL,
    AKA_FRAME_INPUT, /* with bytes from the client, or news of them */
    AKA_FRAME_GO_ON,
    AKA_FRAME_ABORT, /* output has failed */
    AKA_FRAME_CHECK, /* an idle child is to ask prefork if it is still wanted */
    AKA_FRAME_RETIRE /* it is to exit, for the memory that it keeps */
};

enum aka_frame_wait {
    AKA_WAIT_FOR_NOTHING,
    AKA_WAIT_FOR_ROOM, /* the child has used its credit up */
    AKA_WAIT_FOR_LOG,  /* until all is sent, unless its worker is wanted */
    AKA_WAIT_FOR_ALL
};

/* What becomes of the connection after an exchange. */
enum aka_then {
    AKA_THEN_KEEP,
    AKA_THEN_CLOSE,
    AKA_THEN_CLOSE_SOON, /* httpd's short-lingering-close */
    AKA_THEN_DROP,       /* with no shutdown, as another may have the socket */
    AKA_THEN_RETRY,      /* the child has not begun, so another may */
    AKA_THEN_REFUSE, /* nothing has run: its configuration bars the connection
                      */
    AKA_THEN_BUSY    /* never from a child: the queue has refused the request */
};

struct aka_frame_join {
    uint32_t slot;
    uint32_t generation;
    uint32_t is_single_use; /* the channel is for one exchange */
    uint32_t needs_relay; /* it must not get the socket of a held connection */
};

struct aka_file_range {
    int64_t offset;
    int64_t length;
    uint32_t may_sendfile;
};

struct aka_frame_end {
    enum aka_then then;
    uint32_t keepalives;
    uint32_t memo_bytes;
    uint32_t responses;
    uint32_t traits;    /* of the last */
    aka_us timeout_us;  /* KeepAliveTimeout */
    aka_us promised_us; /* for which the connection is kept */
};

struct aka_frame {
    enum aka_frame_type type;

    /* From a child: the server of its latest request, and the bytes of input
     * that it has taken in this exchange. */
    uint32_t vhost;
    uint64_t taken;
    uint32_t is_tunnel; /* the server has switched protocols */

    union {
        struct aka_frame_join join;
        struct aka_file_range file;
        struct {
            enum aka_frame_wait what;
            int64_t body_bytes; /* of the whole response, or 0 if unknown */
        } wait;
        struct aka_frame_end end;
        struct {
            int64_t overhead_bytes; /* that TLS has added since the last */
            uint32_t has_ended;
            int32_t error; /* at the end: an errno value, or 0 */
        } input;
        struct { /* GO_ON and ABORT */
            int64_t credit_bytes;
            int64_t sent_bytes; /* on the wire, in this exchange */
            uint16_t is_all_sent;
            uint16_t has_input; /* the rest of a request that has all come */
            int32_t error;
        } reply;
    };
};

union aka_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

#define AKA_SERVER_NAME_SIZE 256U
#define AKA_SESSION_ID_MAX 32U

/* What a TLS handshake has settled. */
struct aka_handshake {
    int32_t version; /* 0 for plain HTTP */
    uint16_t cipher;
    uint16_t is_resumed;
    int32_t key_type;
    uint8_t record_overhead; /* the bytes that TLS adds to each record */
    bool has_secure_renegotiation;
    uint8_t session_id_bytes;
    uint8_t session_id[AKA_SESSION_ID_MAX];
    char server_name[AKA_SERVER_NAME_SIZE];
};

/* It is followed by the memo that the connection's last child left, the PROXY
 * protocol's header and the input so far. */
struct aka_start {
    union aka_sockaddr local;
    union aka_sockaddr peer;
    uint32_t generation; /* of the gateway */
    uint32_t keepalives;
    uint32_t memo_bytes;
    uint32_t proxy_bytes;
    bool has_socket; /* the frame's descriptor is the client's */
    bool is_direct;
    bool is_http2;      /* input and output are as in aka/http2/record.h */
    bool has_continued; /* the gateway has said "100 Continue" */
    bool is_late;       /* the wait for more input has timed out */
    bool must_close;    /* the gateway is full, or on its way out */
    bool is_whole;      /* the client has sent all of an HTTP/2 request */
    aka_us spare_us;    /* for aka_promise_us() */
    aka_us sent_us;
    aka_us reading_us;
    aka_us waited_us;       /* in the queue */
    uint32_t retry_after_s; /* above 0 if the queue has refused it */
    int64_t credit_bytes;   /* of output, before the child has to wait */

    /* What the log has to count beside the bytes that the child sees. */
    int64_t overhead_in_bytes;
    int64_t overhead_out_bytes;

    struct aka_handshake handshake;
};

/* Of a START, before its memo. */
#define AKA_START_BYTES (sizeof(struct aka_frame) + sizeof(struct aka_start))

#define AKA_FRAME_MAX                                                          \
    (AKA_START_BYTES + AKA_MEMO_MAX + AKA_PROXY_HEADER_MAX + AKA_FRAME_DATA_MAX)

/* Splits a child's message. Under mpm_itk a tenant's code can write anything
 * to its channel, so this is false for all that no child of ours would say. */
bool aka_frame_parse(struct aka_str message, bool has_descriptor,
                     struct aka_frame *frame, struct aka_str *data);

#endif
