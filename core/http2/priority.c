/* SPDX-License-Identifier: Apache-2.0 */
/* The heaviest stream that can send goes first. Equals take turns, unless the
 * client has said that it needs them whole, and then they go in order.
 *
 * Clients give an urgency in a field (RFC 9218) or a weight in a frame (RFC
 * 7540). libnghttp2 follows only one or the other, and which one depends on its
 * version, so the choice is made here. */
#include "http2/private.h"

#define URGENCY_DEFAULT 3

static int32_t weight_of(int urgency)
{
    return (NGHTTP2_DEFAULT_WEIGHT << URGENCY_DEFAULT) >> urgency;
}

static void read_field(struct aka_http2_stream *stream, struct aka_str list)
{
    struct aka_str word;

    stream->has_priority_field = true;
    stream->weight = weight_of(URGENCY_DEFAULT);
    stream->is_sequential = true;
    while (aka_str_next(&list, &word)) {
        if (aka_str_is(word, "i") || aka_str_is(word, "i=?1")) {
            stream->is_sequential = false;
        }
        else if (aka_str_strip(&word, "u=") && word.length == 1
                 && word.text[0] >= '0' && word.text[0] <= '7') {
            stream->weight = weight_of(word.text[0] - '0');
        }
    }
}

void aka_http2_priority_read(struct aka_http2_stream *stream,
                             const nghttp2_priority_spec *spec,
                             struct aka_str fields)
{
    struct aka_field field;

    while (aka_field_next(&fields, &field)) {
        if (aka_str_is(field.name, "priority")) {
            read_field(stream, field.value);
        }
    }
    if (!stream->has_priority_field) {
        stream->weight = spec->weight ? spec->weight : NGHTTP2_DEFAULT_WEIGHT;
        stream->is_sequential = spec->exclusive;
    }
}

static bool has_window(const struct aka_http2_session *session,
                       const struct aka_http2_stream *stream)
{
    return nghttp2_session_get_remote_window_size(session->library) > 0
           && nghttp2_session_get_stream_remote_window_size(session->library,
                                                            stream->id)
                  > 0;
}

enum aka_http2_block aka_http2_block_of(const struct aka_http2_session *session,
                                        const struct aka_http2_stream *stream)
{
    /* libnghttp2 wants a window even for the empty frame that ends a body. */
    if (stream->phase != AKA_HTTP2_BODY
        || stream->header_got < sizeof stream->record
        || has_window(session, stream)) {
        return AKA_HTTP2_UNBLOCKED;
    }
    return nghttp2_session_get_stream_remote_window_size(session->library,
                                                         stream->id)
                   > 0
               ? AKA_HTTP2_BLOCKED_ALL
               : AKA_HTTP2_BLOCKED_ALONE;
}

/* `earlier` has the lower id. */
static bool overtakes(const struct aka_http2_stream *later,
                      const struct aka_http2_stream *earlier)
{
    if (later->weight != earlier->weight) {
        return later->weight > earlier->weight;
    }
    return !(later->is_sequential && earlier->is_sequential)
           && later->last_turn < earlier->last_turn;
}

static bool has_data(const struct aka_http2_stream *stream)
{
    return stream->may_have_output && aka_http2_is_within_data(stream);
}

struct aka_http2_stream *
aka_http2_priority_next(struct aka_http2_session *session)
{
    struct aka_http2_stream *best = session->out.sender;

    if (best && has_data(best) && has_window(session, best)) {
        return best;
    }
    best = NULL;
    AKA_EACH (aka_http2_stream, stream, &session->streams) {
        if (has_data(stream) && (!best || overtakes(stream, best))
            && has_window(session, stream)) {
            best = stream;
        }
    }
    session->out.sender = best;
    return best;
}
