/* SPDX-License-Identifier: Apache-2.0 */
/* What a child has left to be sent: bytes and stretches of files, in order. A
 * protocol takes them from the front, as fast as its client does. */
#ifndef AKA_GATEWAY_OUTPUT_H
#define AKA_GATEWAY_OUTPUT_H

#include "aka/gateway/frame.h"
#include "gateway/files.h"

/* The bytes of one response: nearly all generated pages are smaller. */
#define AKA_OUTPUT_MAX (512L * 1024)

/* The files of one response that are sent without a worker: its ranges. */
#define AKA_FILES_MAX 4U

struct aka_output {
    struct aka_source *reader; /* is posted when the disk has answered */
    struct aka_link pieces;
    uint32_t bytes; /* beside the files */
    uint32_t files;
    int64_t lost_bytes; /* that it had when it failed */
    int error; /* an errno value. Nothing more is kept once there is one */
};

void aka_output_init(struct aka_output *out, struct aka_source *reader);
void aka_output_add(struct aka_output *out, struct aka_str bytes);

/* Takes `fd` over. False if it is no file that may be read. */
bool aka_output_add_file(struct aka_output *out,
                         const struct aka_file_range *range, int fd);

/* The next bytes, at most `most` and at most AKA_FRAME_DATA_MAX of them. They
 * are valid until the next call for any output. There are none if it is empty,
 * has failed, or waits for a disk. */
struct aka_str aka_output_peek(struct aka_output *out, size_t most);

/* Whether the next bytes can be sent from a file by sendfile(), and which. */
bool aka_output_peek_file(struct aka_output *out, int *fd,
                          struct aka_file_range *range);

/* Drops bytes that one of the two has shown. */
void aka_output_consume(struct aka_output *out, size_t length);

/* Drops everything. */
void aka_output_fail(struct aka_output *out, int error);

static inline bool aka_output_is_empty(const struct aka_output *out)
{
    return aka_list_is_empty(&out->pieces);
}

/* How much more a child may add before it has to wait. */
int64_t aka_output_credit(const struct aka_output *out);

#endif
