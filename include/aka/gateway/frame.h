/* SPDX-License-Identifier: Apache-2.0 */
/* What a gateway and a child say to each other. A frame is one message on a
 * SOCK_SEQPACKET socket: this header, perhaps bytes, and perhaps a descriptor.
 * Both ends are forks of one parent, so there are no versions.
 *
 *     gateway                          child
 *                                <-    JOIN, at the gateway's door
 *                                <-    JOIN, with a way to measure the child
 *     START                      ->
 *     INPUT, once it has heard   <-    MORE
 *                                <-    OUTPUT, FILE
 *     GO_ON or ABORT, for each   <-    WAIT
 *     ECHO                       <-    ECHO
 *                                <-    END
 *
 * ABORT may also come unasked. Whatever crosses an END is dropped. */
#ifndef AKA_FRAME_H
#define AKA_FRAME_H

#include <netinet/in.h>

#include "aka/gateway/head.h"

/* The most that a gateway takes in ahead of a child, and so the most that a
 * request can have and still be waited for. Also the most output in a frame. */
#define AKA_FRAME_DATA_MAX 65536U

#define AKA_MEMO_MAX 1024U

enum aka_frame_type {
    /* From a child. */
    AKA_FRAME_JOIN, /* with one end of a new channel, and then first in that */
    AKA_FRAME_MORE, /* asks for input under TLS */
    AKA_FRAME_OUTPUT, /* with bytes for the client */
    AKA_FRAME_FILE,   /* with a descriptor to send from */
    AKA_FRAME_WAIT,
    AKA_FRAME_ECHO, /* is sent back, to make the channel readable */
    AKA_FRAME_END,  /* with the memo, and then input that was left over */

    /* From a gateway. */
    AKA_FRAME_START, /* with a struct aka_start; see there for what follows */
    AKA_FRAME_INPUT, /* with bytes from the client, or with none at their end */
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

enum aka_frame_end {
    AKA_THEN_KEEP,
    AKA_THEN_CLOSE,
    AKA_THEN_CLOSE_SOON, /* httpd's short-lingering-close */
    AKA_THEN_DROP,       /* with no shutdown, as another may have the socket */
    AKA_THEN_RETRY       /* the child could not begin, and leaves */
};

struct aka_frame {
    enum aka_frame_type type;

    /* From a child: the server of its latest request, and the bytes of input
     * that it has taken in this exchange. */
    uint32_t site;
    uint64_t taken;

    union {
        struct {
            uint32_t slot;
        } join;
        struct {
            int64_t offset;
            int64_t length;
            uint32_t may_sendfile;
        } file;
        struct {
            enum aka_frame_wait what;
        } wait;
        struct {
            enum aka_frame_end then;
            uint32_t keepalives;
            uint32_t memo_bytes;
            uint32_t responses;
            uint32_t traits; /* of the last */
            aka_us timeout_us;
        } end;
        struct {
            int64_t overhead_bytes; /* that TLS has added since the last */
            int32_t error;          /* at the end: an errno value, or 0 */
        } input;
        struct { /* GO_ON and ABORT */
            int64_t credit_bytes;
            int64_t sent_bytes; /* on the wire, in this exchange */
            uint32_t is_all_sent;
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

/* What a TLS handshake has settled. Padding is zero, for memcmp(). */
struct aka_handshake {
    int32_t version; /* 0 for plain HTTP */
    uint16_t cipher;
    uint16_t is_resumed;
    int32_t key_type;
    char server_name[AKA_SERVER_NAME_SIZE];
};

/* It is followed by the memo that the connection's last child left, the PROXY
 * protocol's header and the input so far. Without TLS, or if it is direct, the
 * frame has the client's socket. */
struct aka_start {
    union aka_sockaddr local;
    union aka_sockaddr peer;
    uint32_t keepalives;
    uint32_t memo_bytes;
    uint32_t proxy_bytes;
    bool is_direct;
    bool is_late;    /* the wait for more input has timed out */
    bool must_close; /* descriptors are short */
    aka_us reading_us;
    int64_t credit_bytes; /* of output, before the child has to wait */

    /* What the log has to count beside the bytes that the child sees. */
    int64_t overhead_in_bytes;
    int64_t overhead_out_bytes;

    struct aka_handshake handshake;
    bool has_secure_renegotiation;
    uint8_t session_id_bytes;
    uint8_t session_id[AKA_SESSION_ID_MAX];
};

#define AKA_FRAME_MAX                                                          \
    (sizeof(struct aka_frame) + sizeof(struct aka_start) + AKA_MEMO_MAX        \
     + AKA_PROXY_HEADER_MAX + AKA_FRAME_DATA_MAX)

/* Splits a child's message. Under mpm_itk a tenant's code can write anything
 * to its channel, so this is false for all that no child of ours would say. */
bool aka_frame_parse(struct aka_word message, bool has_descriptor,
                     struct aka_frame *frame, struct aka_word *data);

#endif
