/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/http2/limits.h"

#include <nghttp2/nghttp2.h>

struct rate {
    int64_t burst;
    aka_us each_us;
    int64_t earned_max;
};

/* A browser cancels up to 100 streams whenever its user leaves a page. */
static const struct rate stream_rate = {500, AKA_SECOND / 20, 500};

/* A client may buffer megabytes, and update its windows as it reads them later.
 */
static const struct rate frame_rate = {1000, AKA_SECOND / 100, 100000};

/* So a busy client may give up every other stream. */
#define STREAMS_EARNED 2

/* A client may answer a DATA frame with two window updates and a PING, and may
 * follow a request with a priority, a window update and a reset. */
#define FRAMES_EARNED 4

/* And it may send two updates for each kilobyte that it reads. */
#define BYTES_PER_FRAME 512

static bool spend(struct aka_http2_quota *quota, struct rate rate,
                  aka_us now_us)
{
    if (quota->earned > 0) {
        quota->earned--;
        return true;
    }
    quota->spent_until_us =
        aka_max(quota->spent_until_us, now_us) + rate.each_us;
    return quota->spent_until_us - now_us <= rate.burst * rate.each_us;
}

/* What it has earned first pays for what it has spent ahead. */
static void earn(struct aka_http2_quota *quota, struct rate rate, int64_t count,
                 aka_us now_us)
{
    int64_t owed =
        aka_clamp((quota->spent_until_us - now_us) / rate.each_us, 0, count);

    quota->spent_until_us -= owed * rate.each_us;
    quota->earned = aka_min(quota->earned + count - owed, rate.earned_max);
}

void aka_http2_meter_answered(struct aka_http2_meter *meter)
{
    earn(&meter->streams, stream_rate, STREAMS_EARNED, meter->read_us);
    earn(&meter->frames, frame_rate, FRAMES_EARNED, meter->read_us);
}

void aka_http2_meter_sent_data(struct aka_http2_meter *meter, size_t length)
{
    earn(&meter->frames, frame_rate,
         FRAMES_EARNED + (int64_t)(length / BYTES_PER_FRAME), meter->read_us);
}

static uint32_t number_at(const uint8_t *bytes, size_t length)
{
    uint32_t number = 0;

    for (size_t i = 0; i < length; i++) {
        number = number << 8 | bytes[i];
    }
    return number;
}

static const char *count_frame(struct aka_http2_meter *meter,
                               size_t block_bytes_max, aka_us now_us)
{
    uint32_t length = number_at(meter->header, 3);
    uint8_t type = meter->header[3];
    uint32_t stream_id = number_at(meter->header + 5, 4) & INT32_MAX;

    meter->payload_left = length;
    meter->is_block_frame =
        type == NGHTTP2_HEADERS || type == NGHTTP2_CONTINUATION;
    meter->awaits_continuation =
        meter->is_block_frame && !(meter->header[4] & NGHTTP2_FLAG_END_HEADERS);
    if (type == NGHTTP2_RST_STREAM) {
        meter->reset_stream_id = stream_id;
        meter->has_sent_after_reset = false;
    }
    meter->has_sent_after_reset |=
        stream_id == meter->reset_stream_id
        && (type == NGHTTP2_DATA || type == NGHTTP2_HEADERS);
    if (type == NGHTTP2_HEADERS) {
        meter->block_bytes = length;
    }
    else if (type == NGHTTP2_CONTINUATION) {
        meter->block_bytes += length;
        if (meter->block_bytes > block_bytes_max) {
            return "header bytes";
        }
    }
    if (type == NGHTTP2_HEADERS && stream_id > meter->last_stream_id) {
        meter->last_stream_id = stream_id;
        return spend(&meter->streams, stream_rate, now_us) ? NULL
                                                           : "reset streams";
    }
    /* Flow control is the limit for these. */
    if (type == NGHTTP2_DATA && length > 0) {
        return NULL;
    }
    return spend(&meter->frames, frame_rate, now_us) ? NULL : "control frames";
}

static size_t skip(struct aka_str *bytes, size_t most)
{
    size_t length = bytes->length < most ? bytes->length : most;

    *bytes = (struct aka_str){bytes->text + length, bytes->length - length};
    return length;
}

const char *aka_http2_meter_read(struct aka_http2_meter *meter,
                                 struct aka_str bytes, size_t block_bytes_max,
                                 aka_us now_us)
{
    const char *excess = NULL;

    meter->read_us = now_us;
    meter->preface_got +=
        (uint32_t)skip(&bytes, NGHTTP2_CLIENT_MAGIC_LEN - meter->preface_got);
    while (!excess && bytes.length > 0) {
        const char *from;
        size_t length;

        meter->payload_left -= (uint32_t)skip(&bytes, meter->payload_left);
        from = bytes.text;
        length = skip(&bytes, sizeof meter->header - meter->header_got);
        memcpy(meter->header + meter->header_got, from, length);
        meter->header_got += (uint32_t)length;
        if (meter->header_got == sizeof meter->header) {
            meter->header_got = 0;
            excess = count_frame(meter, block_bytes_max, now_us);
        }
    }
    return excess;
}
