/* SPDX-License-Identifier: Apache-2.0 */
/* A memo is the outcome of a double reverse lookup as one digit, and then each
 * text that the connection has: a mark of its presence, the text and a NUL. */
#include "child/exchange.h"

#include <apr_strings.h>

#define TEXTS 3

struct aka_str aka_memo_write(const conn_rec *c)
{
    const char *const texts[TEXTS] = {c->remote_host, c->remote_logname,
                                      c->log_id};
    static char memo[AKA_MEMO_MAX];
    size_t length = 1;

    if (!texts[0] && !texts[1] && !texts[2]) {
        return (struct aka_str){NULL, 0};
    }
    memo[0] = (char)('1' + c->double_reverse);
    for (int i = 0; i < TEXTS; i++) {
        size_t size = texts[i] ? strlen(texts[i]) + 1 : 1;

        if (length + 1 + size > sizeof memo) {
            return (struct aka_str){NULL, 0};
        }
        memo[length] = texts[i] ? '+' : '-';
        memcpy(memo + length + 1, texts[i] ? texts[i] : "", size);
        length += 1 + size;
    }
    return (struct aka_str){memo, length};
}

void aka_memo_read(conn_rec *c, struct aka_str memo)
{
    char *texts[TEXTS] = {NULL};
    size_t at = 1;

    if (memo.length == 0) {
        return;
    }
    for (int i = 0; i < TEXTS && at + 1 < memo.length; i++) {
        char *text =
            apr_pstrndup(c->pool, memo.text + at + 1, memo.length - at - 1);

        texts[i] = memo.text[at] == '+' ? text : NULL;
        at += strlen(text) + 2;
    }
    c->log_id = texts[2];
    /* Access rules go by these, and a tenant's code may have written them. */
    if (!aka_gateways.forks_per_request) {
        c->double_reverse = (int)aka_clamp(memo.text[0] - '1', -1, 1);
        c->remote_host = texts[0];
        c->remote_logname = texts[1];
    }
}
