/* SPDX-License-Identifier: Apache-2.0 */
#include "framing.h"

#include <string.h>

#include "aka/policy/client.h"

/* As many as `bodiless` has bits. */
#define PIPELINE_MAX 64U

/* Takes bytes up to the end of the next request head. False if there was no
 * such end among them. */
static bool next_request(struct aka_requests *requests, const char **bytes,
                         size_t *length)
{
    struct aka_parser *parser = &requests->parser;
    size_t taken;

    if (*length == 0) {
        return false;
    }
    taken = aka_parser_feed(parser, AKA_REQUESTS, *bytes, *length);
    *bytes += taken;
    *length -= taken;
    if (parser->state != AKA_PARSER_HEAD_READ) {
        return false;
    }
    requests->traits =
        (requests->traits & AKA_TRAITS_LASTING) | parser->head.traits;
    aka_parser_proceed(parser,
                       parser->head.has_length || parser->head.is_chunked);
    return true;
}

void aka_requests_restart(struct aka_requests *requests)
{
    memset(requests, 0, offsetof(struct aka_requests, parser.line));
}

void aka_requests_feed(struct aka_requests *requests, const void *bytes,
                       size_t length)
{
    const char *rest = bytes;

    while (length > 0) {
        next_request(requests, &rest, &length);
    }
}

unsigned aka_requests_traits(const struct aka_requests *requests)
{
    const struct aka_parser *parser = &requests->parser;

    if (parser->state == AKA_PARSER_HEADERS || parser->state == AKA_PARSER_LOST
        || (parser->state == AKA_PARSER_START_LINE
            && parser->line_length > 0)) {
        return (requests->traits | parser->head.traits) & AKA_TRAITS_LASTING;
    }
    return requests->traits;
}

static void lose_track(struct aka_framing *framing)
{
    framing->requests.parser.state = AKA_PARSER_LOST;
    framing->response.state = AKA_PARSER_LOST;
}

void aka_framing_read(struct aka_framing *framing, const void *bytes,
                      size_t length)
{
    const char *rest = bytes;

    while (next_request(&framing->requests, &rest, &length)) {
        uint64_t is_head = framing->requests.parser.head.is_head_method;

        if (framing->unanswered == PIPELINE_MAX) {
            lose_track(framing);
            return;
        }
        framing->bodiless |= is_head << framing->unanswered++;
    }
}

static bool keeps_alive(const struct aka_message_head *head)
{
    return !head->says_close
           && (!head->is_http_1_0 || (head->traits & AKA_TRAIT_KEEP_ALIVE));
}

/* Pairs the response head that has just ended with its request. */
static void answer(struct aka_framing *framing)
{
    const struct aka_message_head *head = &framing->response.head;
    bool has_body =
        !(framing->bodiless & 1) && head->status != 204 && head->status != 304;

    if (framing->unanswered == 0) {
        lose_track(framing);
        return;
    }
    if (head->status < 200) {
        aka_parser_proceed(&framing->response, false);
        return;
    }
    framing->bodiless >>= 1;
    framing->unanswered--;
    framing->responses++;
    framing->response_traits |= head->traits & AKA_TRAIT_STOCK;
    framing->is_kept = keeps_alive(head);
    aka_parser_proceed(&framing->response, has_body);
}

void aka_framing_wrote(struct aka_framing *framing, const void *bytes,
                       size_t length)
{
    for (size_t taken = 0; taken < length;) {
        taken += aka_parser_feed(&framing->response, AKA_RESPONSES,
                                 (const char *)bytes + taken, length - taken);
        if (framing->response.state == AKA_PARSER_HEAD_READ) {
            answer(framing);
        }
    }
}

void aka_framing_wrote_unseen(struct aka_framing *framing, uint64_t length)
{
    aka_parser_skip(&framing->response, length);
}

enum aka_framing_state aka_framing_state(const struct aka_framing *framing)
{
    if (framing->requests.parser.state == AKA_PARSER_LOST
        || framing->response.state == AKA_PARSER_LOST) {
        return AKA_FRAMING_LOST;
    }
    if (framing->is_kept && framing->unanswered == 0
        && aka_parser_is_at_rest(&framing->requests.parser)
        && aka_parser_is_at_rest(&framing->response)) {
        return AKA_FRAMING_IDLE;
    }
    return AKA_FRAMING_BUSY;
}

unsigned aka_framing_traits(const struct aka_framing *framing)
{
    return aka_requests_traits(&framing->requests) | framing->response_traits;
}
