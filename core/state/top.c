/* SPDX-License-Identifier: Apache-2.0 */
/* Sorts the notes by their chains of classes, so that each class is a run of
 * them. A row is found by going down from the top into the heaviest subclass,
 * for as long as that explains most of its parent. Its notes are then set
 * aside, and the next row is found among the rest. */
#include "aka/state/top.h"

#include <stdlib.h>

#include "aka/digest.h"
#include "state/layout.h"

#define WINDOW_MAX_US (300 * AKA_SECOND)
#define LATELY_US (10 * AKA_SECOND)

/* A tenth of the requests with a tenth of the time. */
#define BLAME_MIN 0.01

/* Of more workers than this, an even sample is read. */
#define RUNNING_MAX 2048U

enum phase {
    RUNNING,
    WAITING,
    ENDED
};

struct item {
    struct aka_note note;
    struct aka_classes classes;
    enum phase phase;
    double weight; /* 0 once it is in a row */
};

struct run {
    struct item *begin;
    struct item *end;
    double weight;
};

static struct aka_request request_of(const struct aka_note *note)
{
    struct aka_str rest = {note->text, strlen(note->text)};
    struct aka_str method = aka_str_until(&rest, ' ');
    const char *host = rest.text ? rest.text : "";
    size_t length = strcspn(host, "/");

    return (struct aka_request){method,
                                {host, length},
                                {host + length, rest.length - length},
                                note->client};
}

/* A collision would only merge two rows. */
static uint64_t hash(const void *bytes, size_t length,
                     const unsigned char secret[16])
{
    (void)secret;
    return aka_digest(AKA_DIGEST_START, bytes, length);
}

static void add_lately(struct aka_top_row *row, aka_us total_us, aka_us each_us)
{
    row->lately_us += total_us;
    row->slow_us += each_us >= AKA_SLOW_US ? total_us : 0;
}

static void add_to_row(struct aka_top_row *row, const struct item *item,
                       aka_us now_us)
{
    const struct aka_note *note = &item->note;
    aka_us age_us = aka_since(note->stamp_us, now_us);
    int64_t count = note->count;

    row->via_proxy += note->flags & AKA_NOTE_VIA_PROXY ? count : 0;
    row->peak_kb = aka_max(row->peak_kb, note->memory_kb);
    row->requests += item->phase == WAITING ? 0 : count;
    if (item->phase == ENDED) {
        row->worker_us += note->took_us;
        if (age_us < LATELY_US) {
            add_lately(row, aka_min(note->took_us, LATELY_US),
                       note->took_us / aka_max(count, 1));
        }
        return;
    }
    row->oldest_us = aka_max(row->oldest_us, age_us);
    if (item->phase == WAITING) {
        row->waiting += count;
        row->late += age_us >= AKA_SEVERE_US ? count : 0;
        return;
    }
    row->running += count;
    row->on_client += note->flags & AKA_NOTE_ON_CLIENT ? count : 0;
    row->on_backend += note->flags & AKA_NOTE_ON_BACKEND ? count : 0;
    row->running_kb += count * note->memory_kb;
    row->worker_us += count * age_us;
    add_lately(row, count * aka_min(age_us, LATELY_US), age_us);
}

static void add_long_running(struct aka_top *top, const struct aka_note *note)
{
    uint32_t place = top->long_count;

    top->long_count += place < AKA_TOP_ROWS;
    for (; place > 0 && note->stamp_us < top->long_running[place - 1].stamp_us;
         place--) {
        if (place < AKA_TOP_ROWS) {
            top->long_running[place] = top->long_running[place - 1];
        }
    }
    if (place < AKA_TOP_ROWS) {
        top->long_running[place] = *note;
    }
}

static void read_item(struct run *all, const struct aka_shared_note *shared,
                      enum phase phase, aka_us now_us)
{
    static const struct aka_hasher hasher = {.hash = hash};
    struct item *item = all->end;

    if (aka_note_load(&item->note, shared)
        && (phase != ENDED
            || aka_since(item->note.stamp_us, now_us) < WINDOW_MAX_US)) {
        struct aka_request request = request_of(&item->note);

        item->classes = aka_classes_of(&request, &hasher, NULL, NULL);
        item->phase = phase;
        all->end++;
    }
}

static uint32_t count_records(const struct aka_state *state)
{
    uint32_t count = 0;

    for (uint32_t i = 0; i < state->shape.groups; i++) {
        struct aka_group group = aka_group_at(state, i);

        count += aka_group_used(&group);
    }
    return count;
}

/* Reads one record in `step`, and no more than `most`. */
static void read_running(struct run *all, const struct aka_state *state,
                         uint32_t step, uint32_t most, aka_us now_us)
{
    for (uint32_t n = 0; n < state->shape.groups; n++) {
        struct aka_group group = aka_group_at(state, n);

        for (uint32_t i = 0; i < aka_group_used(&group) && most > 0;
             i += step, most--) {
            read_item(all, &group.records[i].request, RUNNING, now_us);
        }
    }
}

/* The caller frees `begin`. */
static struct run read_items(const struct aka_state *state, struct aka_top *top,
                             aka_us now_us)
{
    const struct aka_gateway_state *gateways = &state->header->gateway;
    const struct aka_notes *notes = &state->header->notes;
    uint32_t used = count_records(state);
    uint32_t step = 1 + used / RUNNING_MAX;
    uint32_t running = used / step + state->shape.groups;
    uint32_t waiting[AKA_GATEWAY_ROWS];
    size_t room = running + AKA_ENDED_NOTES;
    struct run all;

    for (unsigned i = 0; i < AKA_GATEWAY_ROWS; i++) {
        waiting[i] = aka_gateway_row_notes(&gateways->rows[i], now_us);
        room += waiting[i];
    }
    all.begin = all.end = malloc(room * sizeof *all.begin);
    if (!all.begin) {
        return all;
    }
    read_running(&all, state, step, running, now_us);
    for (struct item *item = all.begin; item != all.end; item++) {
        item->note.count = step;
        if (aka_since(item->note.stamp_us, now_us) >= AKA_LONG_US) {
            add_long_running(top, &item->note);
        }
    }
    for (unsigned i = 0; i < AKA_GATEWAY_ROWS; i++) {
        for (unsigned n = 0; n < waiting[i]; n++) {
            read_item(&all, &gateways->waiting[i][n], WAITING, now_us);
        }
    }
    for (unsigned i = 0; i < AKA_ENDED_NOTES; i++) {
        read_item(&all, &notes->ended[i], ENDED, now_us);
    }
    return all;
}

static int by_route(const void *a, const void *b)
{
    return memcmp(((const struct item *)a)->classes.keys,
                  ((const struct item *)b)->classes.keys,
                  (AKA_LEVEL_ROUTE + 1) * sizeof(uint64_t));
}

static int by_client(const void *a, const void *b)
{
    return memcmp(&((const struct item *)a)->note.client,
                  &((const struct item *)b)->note.client,
                  sizeof(struct aka_address));
}

static struct run heaviest_in(struct run parent, enum aka_level level)
{
    struct run heaviest = {0};

    for (struct run run = {.end = parent.begin}; run.end != parent.end;) {
        run = (struct run){run.end, run.end, 0};
        while (run.end != parent.end
               && run.end->classes.keys[level]
                      == run.begin->classes.keys[level]) {
            run.weight += run.end++->weight;
        }
        heaviest = run.weight > heaviest.weight ? run : heaviest;
    }
    return heaviest;
}

/* Names the class, and says whether it is no more than its host. */
static bool name_class(char *name, const struct item *item,
                       enum aka_level level)
{
    struct aka_request request = request_of(&item->note);

    aka_class_name(&request, aka_max(level, AKA_LEVEL_DIRECTORY), 0, name,
                   AKA_TEXT_SIZE);
    if (level == AKA_LEVEL_HOST
        && strcspn(name, "/") + sizeof "/*" <= AKA_TEXT_SIZE) {
        memcpy(name + strcspn(name, "/"), "/*", sizeof "/*");
    }
    return level < AKA_LEVEL_PATH && strchr(name, '/') == strrchr(name, '/');
}

/* A host alone says little, so a tenth of it is enough to go further down. */
static struct run find_class(struct run all, enum aka_top_kind kind,
                             struct aka_top_row *row)
{
    enum aka_level level =
        kind == AKA_TOP_ROUTES ? AKA_LEVEL_HOST : AKA_LEVEL_NETWORK;
    enum aka_level last =
        kind == AKA_TOP_ROUTES ? AKA_LEVEL_ROUTE : AKA_LEVEL_ADDRESS;
    struct run run = heaviest_in(all, level);

    while (run.begin) {
        struct run narrower =
            level < last ? heaviest_in(run, level + 1) : (struct run){0};

        row->is_broad = name_class(row->name, run.begin, level);
        if (!narrower.begin
            || narrower.weight <= run.weight * (row->is_broad ? 0.1 : 0.6)) {
            break;
        }
        run = narrower;
        level++;
    }
    return run;
}

static double share(int64_t part, int64_t whole)
{
    return (double)part / (double)aka_max(whole, 1);
}

/* While slow requests hold the workers, a quick route that has the rest only
 * waits behind them, and one long request is enough to be blamed. */
static double blame_of(const struct aka_top_row *row,
                       const struct aka_top_row *all, enum aka_top_kind kind)
{
    bool are_slow_to_blame = kind == AKA_TOP_ROUTES && aka_top_is_slow(all);
    int64_t least = are_slow_to_blame && row->slow_us >= AKA_LONG_US ? 1 : 2;
    double blame = share(aka_top_present(row), aka_top_present(all))
                   * share(row->lately_us, all->lately_us);

    if (are_slow_to_blame && !aka_top_is_slow(row)
        && 2 * row->lately_us < all->lately_us) {
        return 0;
    }
    return blame >= BLAME_MIN
                   && aka_top_present(row)
                          >= aka_min(aka_top_present(all), least)
               ? blame
               : 0;
}

static int by_blame(const void *left, const void *right)
{
    const struct aka_top_row *a = left;
    const struct aka_top_row *b = right;

    return a->blame != b->blame
               ? (a->blame < b->blame) - (a->blame > b->blame)
               : (a->worker_us < b->worker_us) - (a->worker_us > b->worker_us);
}

static void make_list(struct aka_top *top, enum aka_top_kind kind,
                      struct run all, aka_us now_us)
{
    struct aka_top_list *list = &top->lists[kind];
    int64_t present = aka_top_present(&top->all);

    qsort(all.begin, (size_t)(all.end - all.begin), sizeof *all.begin,
          kind == AKA_TOP_ROUTES ? by_route : by_client);
    for (struct item *item = all.begin; item != all.end; item++) {
        struct aka_top_row own = {0};

        /* What is going on now counts most, and every note counts a little. */
        add_to_row(&own, item, now_us);
        item->weight = 2 * share(aka_top_present(&own), present)
                       + share(own.worker_us + 1, top->all.worker_us);
    }
    while (list->count < AKA_TOP_ROWS) {
        struct aka_top_row found = {0};
        struct run run = find_class(all, kind, &found);
        struct aka_top_row *row = list->rows;

        if (!run.begin) {
            break;
        }
        while (row < list->rows + list->count
               && strcmp(row->name, found.name) != 0) {
            row++;
        }
        if (row == list->rows + list->count) {
            list->rows[list->count++] = found;
        }
        for (struct item *item = run.begin; item != run.end; item++) {
            if (item->weight > 0) {
                add_to_row(row, item, now_us);
                row->is_private |=
                    aka_address_is_private(&item->note.client)
                    || aka_address_is_localhost(&item->note.client);
            }
            item->weight = 0;
        }
        row->blame = blame_of(row, &top->all, kind);
    }
    qsort(list->rows, list->count, sizeof *list->rows, by_blame);
}

void aka_top_read(const struct aka_state *state, struct aka_top *top,
                  aka_us now_us)
{
    const struct aka_notes *notes = &state->header->notes;
    const struct aka_shared_note *oldest =
        &notes->ended[AKA_LOAD(&notes->ended_count) % AKA_ENDED_NOTES];
    struct run all;

    memset(top, 0, sizeof *top);
    top->window_us = aka_min(
        aka_since(AKA_LOAD(&oldest->stamp_us), now_us),
        aka_min(aka_since(state->header->created_us, now_us), WINDOW_MAX_US));
    all = read_items(state, top, now_us);
    for (const struct item *item = all.begin; item != all.end; item++) {
        add_to_row(&top->all, item, now_us);
    }
    for (unsigned kind = 0; all.begin && kind < AKA_TOP_KINDS; kind++) {
        make_list(top, kind, all, now_us);
    }
    free(all.begin);
}
