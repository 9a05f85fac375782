/* SPDX-License-Identifier: Apache-2.0 */
/* What a request shows of its client. */
#include "common/module.h"

#include "aka/policy/client.h"

#define OPT_OUT_VARIABLE "no-adaptive-keepalive"

static unsigned traits_of(const apr_table_t *headers,
                          struct aka_agent_cache *cache)
{
    const apr_array_header_t *array = apr_table_elts(headers);
    const apr_table_entry_t *entries = (const apr_table_entry_t *)array->elts;
    unsigned traits = 0;

    for (int i = 0; i < array->nelts; i++) {
        if (entries[i].key && entries[i].val) {
            traits |= aka_header_traits(entries[i].key, strlen(entries[i].key),
                                        entries[i].val, strlen(entries[i].val),
                                        cache);
        }
    }
    return traits;
}

unsigned aka_request_traits(const request_rec *r, struct aka_agent_cache *cache)
{
    return traits_of(r->headers_in, cache)
           | (r->method_number == M_GET ? AKA_TRAIT_SAFE_METHOD : 0);
}

static bool is_exempt(const request_rec *r)
{
    while (r && !apr_table_get(r->subprocess_env, OPT_OUT_VARIABLE)) {
        r = r->prev;
    }
    return r != NULL;
}

unsigned aka_response_traits(const request_rec *r)
{
    unsigned traits =
        (r->useragent_addr != r->connection->client_addr ? AKA_TRAIT_PROXIED
                                                         : 0)
        | (is_exempt(r) ? AKA_TRAIT_STOCK : 0);

    /* Negotiate may also answer a token that came unasked, with any status. */
    if (r->status == HTTP_UNAUTHORIZED
        || r->status == HTTP_PROXY_AUTHENTICATION_REQUIRED
        || apr_table_get(r->headers_in, "Authorization")) {
        traits |= (traits_of(r->headers_out, NULL)
                   | traits_of(r->err_headers_out, NULL))
                  & AKA_TRAIT_STOCK;
    }
    return traits;
}
