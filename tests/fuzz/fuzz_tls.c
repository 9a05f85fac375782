/* SPDX-License-Identifier: Apache-2.0 */
/* The record follower agrees, in any split, with a walk over the whole. */
#include "fuzz.h"

#include "aka/tls.h"

static bool is_whole_records(struct input stream)
{
    size_t at = 0;

    if (stream.size > 0 && stream.data[0] != 22) {
        return false;
    }
    while (at + 5 <= stream.size && stream.data[at] >= 20
           && stream.data[at] <= 24) {
        at += 5 + (size_t)(stream.data[at + 3] << 8 | stream.data[at + 4]);
    }
    return at == stream.size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    size_t piece_size = 1 + take(&input, 1);
    struct aka_tls tls = {0};

    for (size_t done = 0; done < input.size; done += piece_size) {
        size_t left = input.size - done;

        aka_tls_feed(&tls, input.data + done,
                     left < piece_size ? left : piece_size);
    }
    REQUIRE(aka_tls_at_boundary(&tls) == is_whole_records(input));
    return 0;
}
