/* SPDX-License-Identifier: Apache-2.0 */
/* Repeated fields are joined in one pass at the end. Joining each as it comes
 * would let 128 kB of short ones take 50 MB of a child's memory. */
#include "child/http2.h"

#include <apr_lib.h>
#include <apr_strings.h>

/* A trailer must not alter what has been decided from the head. */
static bool is_forbidden_trailer(struct aka_str name)
{
    static const char *const names[] = {"authorization",
                                        "cache-control",
                                        "content-length",
                                        "cookie",
                                        "expect",
                                        "host",
                                        "max-forwards",
                                        "pragma",
                                        "proxy-authorization",
                                        "range",
                                        "te"};

    for (size_t i = 0; i < AKA_COUNT_OF(names); i++) {
        if (aka_str_is(name, names[i])) {
            return true;
        }
    }
    return false;
}

/* As an HTTP/1 client would have written it. */
static char *capitalise(apr_pool_t *pool, struct aka_str lower)
{
    char *name = apr_pstrmemdup(pool, lower.text, lower.length);

    for (size_t i = 0; name[i]; i++) {
        if (i == 0 || name[i - 1] == '-') {
            name[i] = (char)apr_toupper(name[i]);
        }
    }
    return name;
}

static void add_all(apr_table_t *table, struct aka_str fields, bool is_trailer)
{
    apr_pool_t *pool = apr_table_elts(table)->pool;
    apr_array_header_t *crumbs = apr_array_make(pool, 1, sizeof(char *));
    struct aka_field field;

    while (aka_field_next(&fields, &field)) {
        struct aka_str value = aka_field_trimmed(field.value);
        bool is_cookie = aka_str_is(field.name, "cookie");

        if (aka_str_starts(field.name, ":")
            || aka_field_is_hop_by_hop(field.name)
            || (is_trailer && is_forbidden_trailer(field.name))) {
            continue;
        }
        if (!is_cookie || crumbs->nelts == 0) {
            apr_table_addn(table, capitalise(pool, field.name),
                           apr_pstrmemdup(pool, value.text, value.length));
        }
        if (is_cookie) {
            const char *crumb =
                apr_psprintf(pool, "%s%.*s", crumbs->nelts > 0 ? " " : "",
                             (int)value.length, value.text);

            APR_ARRAY_PUSH(crumbs, const char *) = crumb;
        }
    }
    if (crumbs->nelts > 1) {
        apr_table_setn(table, "Cookie", apr_array_pstrcat(pool, crumbs, ';'));
    }
    apr_table_compress(table, APR_OVERLAP_TABLES_MERGE);
}

const char *aka_http2_fields_read(apr_table_t *table, struct aka_str fields,
                                  const struct aka_field_limits *limits,
                                  bool is_trailer)
{
    const apr_array_header_t *entries = apr_table_elts(table);
    const char *exceeded = NULL;

    add_all(table, fields, is_trailer);
    for (int i = entries->nelts - 1; i >= 0; i--) {
        const apr_table_entry_t *entry =
            &APR_ARRAY_IDX(entries, i, apr_table_entry_t);

        if (strlen(entry->key) + strlen(": ") + strlen(entry->val)
            > limits->field_bytes) {
            exceeded = "LimitRequestFieldSize";
            apr_table_unset(table, entry->key);
        }
    }
    return limits->fields > 0 && (uint32_t)entries->nelts > limits->fields
               ? "LimitRequestFields"
               : exceeded;
}
