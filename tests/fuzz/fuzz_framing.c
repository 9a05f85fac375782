/* SPDX-License-Identifier: Apache-2.0 */
/* A conversation gives the same results whole and in pieces. In the input,
 * '>' turns to what the server reads and '<' to what it writes, '~' stands for
 * a long run of letters, and '#' for as many unseen bytes as the next says. */
#include "fuzz.h"

#include "preload/http1/framing.h"

#define RUN_BYTES 333U

struct pair {
    struct aka_framing whole;
    struct aka_framing split;
    bool is_writing;
    size_t piece_size;
};

static void feed(struct pair *pair, const uint8_t *bytes, size_t length)
{
    void (*const pass)(struct aka_framing *, const void *, size_t) =
        pair->is_writing ? aka_framing_wrote : aka_framing_read;

    pass(&pair->whole, bytes, length);
    for (size_t done = 0; done < length; done += pair->piece_size) {
        size_t left = length - done;

        pass(&pair->split, bytes + done,
             left < pair->piece_size ? left : pair->piece_size);
    }
}

static void skip(struct pair *pair, uint64_t length)
{
    aka_framing_wrote_unseen(&pair->whole, length);
    aka_framing_wrote_unseen(&pair->split, length / 2);
    aka_framing_wrote_unseen(&pair->split, length - length / 2);
}

static bool is_mark(uint8_t byte)
{
    return byte == '>' || byte == '<' || byte == '~' || byte == '#';
}

static size_t plain_length(struct input input)
{
    size_t length = 0;

    while (length < input.size && !is_mark(input.data[length])) {
        length++;
    }
    return length;
}

static void step(struct pair *pair, struct input *input)
{
    size_t length = plain_length(*input);
    uint8_t run[RUN_BYTES];
    uint64_t mark;

    feed(pair, input->data, length);
    *input = (struct input){input->data + length, input->size - length};
    mark = take(input, 1);
    if (mark == '~') {
        feed(pair, memset(run, 'x', sizeof run), sizeof run);
    }
    else if (mark == '#') {
        skip(pair, take(input, 1));
    }
    else {
        pair->is_writing = mark == '<';
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct pair pair = {.piece_size = 1 + take(&input, 1) % 32};
    bool was_lost = false;

    while (input.size > 0) {
        enum aka_framing_state verdict;

        step(&pair, &input);
        verdict = aka_framing_state(&pair.whole);
        REQUIRE(verdict == aka_framing_state(&pair.split));
        REQUIRE(aka_framing_traits(&pair.whole)
                == aka_framing_traits(&pair.split));
        REQUIRE(!was_lost || verdict == AKA_FRAMING_LOST);
        REQUIRE(verdict != AKA_FRAMING_IDLE || pair.whole.responses > 0);
        was_lost = verdict == AKA_FRAMING_LOST;
    }
    return 0;
}
