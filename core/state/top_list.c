/* SPDX-License-Identifier: Apache-2.0 */
/* A private list that keeps the heaviest of any number of rows. */
#include "state/top.h"

#include "aka/digest.h"

uint64_t aka_top_key(const char *name)
{
    return aka_digest(AKA_DIGEST_START, name, strlen(name));
}

/* A busy server always has passers-by with one request, which must not push out
 * those that have taken its time. */
static int64_t weight(const struct aka_top_row *row)
{
    int64_t requests = (int64_t)row->running + row->waiting;

    return requests > 1 ? requests : 0;
}

static bool is_heavier(const struct aka_top_row *a, const struct aka_top_row *b)
{
    return weight(a) != weight(b)
               ? weight(a) > weight(b)
               : a->running_us + a->ended_us > b->running_us + b->ended_us;
}

void aka_top_merge(struct aka_top_row *sum, const struct aka_top_row *row)
{
    sum->running += row->running;
    sum->on_client += row->on_client;
    sum->waiting += row->waiting;
    sum->running_us += row->running_us;
    sum->oldest_us = aka_max(sum->oldest_us, row->oldest_us);
    sum->running_bytes += row->running_bytes;
    sum->ended += row->ended;
    sum->ended_us += row->ended_us;
    sum->peak_bytes =
        (uint64_t)aka_max((int64_t)sum->peak_bytes, (int64_t)row->peak_bytes);
    sum->latest_us = aka_max(sum->latest_us, row->latest_us);
    sum->usual_us = aka_max(sum->usual_us, row->usual_us);
}

void aka_top_add(struct aka_top_list *list, const struct aka_top_row *row)
{
    struct aka_top_row *lightest = list->rows;

    for (uint32_t i = 0; i < list->count; i++) {
        if (list->rows[i].key == row->key) {
            aka_top_merge(&list->rows[i], row);
            return;
        }
        if (is_heavier(lightest, &list->rows[i])) {
            lightest = &list->rows[i];
        }
    }
    if (list->count < AKA_TOP_ROWS) {
        list->rows[list->count++] = *row;
    }
    else if (row->running + row->waiting > 0 || is_heavier(row, lightest)) {
        /* More of the same may follow, so it gets its chance. */
        *lightest = *row;
    }
}

void aka_top_add_waiting(struct aka_top_list *list, const char *name,
                         uint32_t count, aka_us oldest_us)
{
    struct aka_top_row row = {
        .key = aka_top_key(name), .waiting = count, .oldest_us = oldest_us};

    memcpy(row.name, name, strnlen(name, sizeof row.name - 1));
    aka_top_add(list, &row);
}

/* Not qsort(), which may call malloc(): the shim's hooks come here. */
void aka_top_sort(struct aka_top_list *list)
{
    for (uint32_t i = 1; i < list->count; i++) {
        struct aka_top_row row = list->rows[i];
        uint32_t place = i;

        for (; place > 0 && is_heavier(&row, &list->rows[place - 1]); place--) {
            list->rows[place] = list->rows[place - 1];
        }
        list->rows[place] = row;
    }
}
