/* SPDX-License-Identifier: Apache-2.0 */
/* An HTTP/2 stream in a child. Scripts, rules and logs are to see it as they
 * would on event with mod_http2. aka/http2/record.h has what comes from the
 * gateway, and what goes back. */
#ifndef AKA_CHILD_HTTP2_H
#define AKA_CHILD_HTTP2_H

#include "common/module.h"

#include <util_filter.h>

#include "aka/http2/record.h"

/* http2_request.c: the request and its variables. */
void aka_http2_request_register(void);

/* In the place of ap_read_request(), and with the same results. */
request_rec *aka_http2_read_request(conn_rec *c);

/* Has the client send this request again over HTTP/1.1, in the place of any
 * response. It does nothing unless `c` is an HTTP/2 stream. */
void aka_http2_require_http1(const conn_rec *c);

/* http2_body.c: the request's records. */
struct aka_http2_body;

void aka_http2_body_register(void);

/* Reads the HEAD record, whose fields then last as long as the connection.
 * NULL if the input ends before that. */
struct aka_http2_body *aka_http2_body_open(conn_rec *c,
                                           struct aka_http2_head *head,
                                           struct aka_str *fields);

/* Whether there is no body, or all of it has been read. */
bool aka_http2_body_has_ended(const struct aka_http2_body *body);

/* Has `on_end` called once a body has been read to its end, and `on_pause`
 * whenever a read has waited for 3 s. That read then goes on waiting. */
void aka_http2_body_watch(struct aka_http2_body *body,
                          void (*on_end)(void *context),
                          void (*on_pause)(void *context), void *context);

/* Whether there is a body, and its length was not told. */
bool aka_http2_body_is_chunked(const struct aka_http2_body *body);

/* Adds the filters that read the body. Call once headers_in is complete. */
void aka_http2_body_attach(struct aka_http2_body *body, request_rec *r,
                           bool is_tunnel);

/* http2_fields.c. Fills an empty table from a head or from trailers, and leaves
 * pseudo-fields out. Returns the directive whose limit they exceed, or NULL. */
const char *aka_http2_fields_read(apr_table_t *table, struct aka_str fields,
                                  const struct aka_field_limits *limits,
                                  bool is_trailer);

/* http2_response.c: the response's records. */
void aka_http2_response_register(void);

/* Call these just before the request is created, and just after. */
struct aka_http2_response *aka_http2_response_open(conn_rec *c,
                                                   struct aka_http2_body *body);
void aka_http2_response_attach(struct aka_http2_response *response,
                               request_rec *r);
void aka_http2_response_require_http1(struct aka_http2_response *response);

#endif
