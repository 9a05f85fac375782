/* SPDX-License-Identifier: Apache-2.0 */
/* The client's side of an HTTP/2 connection that has one request at a time. */
#ifndef CROWD_HTTP2_H
#define CROWD_HTTP2_H

#include "response.h"
#include "transport.h"

struct http2;

/* Answers go to `response`, which the caller resets before each request. */
struct http2 *http2_open(struct transport *transport,
                         struct response *response);

/* Sends a request with no body, given in HTTP/1 form, and overwrites that text.
 * Returns false if the connection is dead. */
bool http2_request(struct http2 *http2, char *text);

void http2_feed(struct http2 *http2, const char *data, size_t length);

/* Whether the server has said GOAWAY, or the session has failed. */
bool http2_ending(const struct http2 *http2);

void http2_free(struct http2 *http2);

#endif
