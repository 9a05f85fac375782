/* SPDX-License-Identifier: Apache-2.0 */
#include "state/top.h"

#include "state/layout.h"
#include "state/shared_text.h"

/* "The last minutes" are the epoch that is running, and the one before. */
#define EPOCH_US (150 * AKA_SECOND)

/* A new name takes the lightest of this many rows, so that a flood of new ones
 * pushes out only its own. */
#define WAYS 4U

/* Each request moves an average by this part of the difference. The usual time
 * rises by a far smaller part of itself, so that it outlasts a slow spell. */
#define AVERAGE_PART 4
#define RISE_PART 64

/* A million workers for an epoch, and small enough to add up. */
#define ENDED_MAX_US (EPOCH_US << 20)

static uint32_t running_room(const struct aka_state *state)
{
    return state->shape.groups * state->shape.records;
}

static uint32_t running_used(const struct aka_state *state)
{
    return (uint32_t)aka_min(AKA_LOAD(&state->header->top.running_used),
                             running_room(state));
}

static bool take(struct aka_running *running, int32_t pid)
{
    int32_t vacant = 0;

    return AKA_LOAD(&running->pid) == 0
           && atomic_compare_exchange_strong(&running->pid, &vacant, pid);
}

/* The one that this thread had last is still in its cache. */
static struct aka_running *take_running(const struct aka_state *state,
                                        int32_t pid)
{
    static _Thread_local uint32_t last;
    _Atomic uint32_t *used = &state->header->top.running_used;

    if (last < running_used(state) && take(&state->running[last], pid)) {
        return &state->running[last];
    }
    for (last = 0; last < running_room(state); last++) {
        if (take(&state->running[last], pid)) {
            for (uint32_t seen = AKA_LOAD(used); seen <= last;) {
                atomic_compare_exchange_weak(used, &seen, last + 1);
            }
            return &state->running[last];
        }
    }
    return NULL;
}

struct aka_running *aka_top_begin(const struct aka_state *state, int32_t pid,
                                  const struct aka_top_names *names,
                                  aka_us now_us)
{
    struct aka_running *running = take_running(state, pid);

    if (running) {
        for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
            aka_text_store(running->names[kind], names->of[kind],
                           AKA_TEXT_SIZE);
        }
        AKA_STORE(&running->is_on_client, 0);
        AKA_STORE(&running->memory_kb, 0);
        atomic_store_explicit(&running->began_us, now_us, memory_order_release);
    }
    return running;
}

void aka_top_set_on_client(struct aka_running *running, bool is_on_client)
{
    if (running) {
        AKA_STORE(&running->is_on_client, is_on_client);
    }
}

static void release(struct aka_running *running)
{
    AKA_STORE(&running->began_us, 0);
    atomic_store_explicit(&running->pid, 0, memory_order_release);
}

/* Its figures for the last minutes. The name is left out. */
static struct aka_top_row load_recent(const struct aka_recent *recent,
                                      aka_us now_us)
{
    uint32_t age = (uint32_t)(now_us / EPOCH_US) - AKA_LOAD(&recent->epoch);
    struct aka_top_row row = {.key = AKA_LOAD(&recent->key)};

    for (uint64_t i = 0; i + age < 2; i++) {
        row.ended += AKA_LOAD(&recent->ended[i]);
        row.ended_us +=
            aka_clamp(AKA_LOAD(&recent->ended_us[i]), 0, ENDED_MAX_US);
    }
    row.peak_bytes = AKA_LOAD(&recent->peak_kb) * UINT64_C(1024);
    row.latest_us =
        aka_clamp(AKA_LOAD(&recent->latest_us), 0, AKA_DURATION_MAX);
    row.usual_us = aka_clamp(AKA_LOAD(&recent->usual_us), 0, AKA_DURATION_MAX);
    return row;
}

static struct aka_recent *find_recent(struct aka_recent *table,
                                      const char *name, aka_us now_us)
{
    uint64_t key = aka_top_key(name);
    struct aka_recent *ways = &table[key % (AKA_RECENT_ROWS / WAYS) * WAYS];
    struct aka_recent *lightest = ways;

    for (unsigned i = 0; i < WAYS; i++) {
        if (AKA_LOAD(&ways[i].key) == key) {
            return &ways[i];
        }
    }
    for (unsigned i = 1; i < WAYS; i++) {
        if (load_recent(&ways[i], now_us).ended_us
            < load_recent(lightest, now_us).ended_us) {
            lightest = &ways[i];
        }
    }
    AKA_STORE(&lightest->key, key);
    AKA_STORE(&lightest->epoch, (uint32_t)(now_us / EPOCH_US) - 2);
    AKA_STORE(&lightest->latest_us, 0);
    AKA_STORE(&lightest->usual_us, 0);
    aka_text_store(lightest->name, name, AKA_TEXT_SIZE);
    return lightest;
}

static void begin_epoch(struct aka_recent *recent, aka_us now_us)
{
    uint32_t epoch = (uint32_t)(now_us / EPOCH_US);
    uint32_t before = AKA_LOAD(&recent->epoch);
    bool follows = before + 1 == epoch;

    /* Another worker may have read the clock just after this one. */
    if (before == epoch || before == epoch + 1
        || !atomic_compare_exchange_strong(&recent->epoch, &before, epoch)) {
        return;
    }
    AKA_STORE(&recent->ended[1], follows ? AKA_LOAD(&recent->ended[0]) : 0);
    AKA_STORE(&recent->ended_us[1],
              follows ? AKA_LOAD(&recent->ended_us[0]) : 0);
    AKA_STORE(&recent->ended[0], 0);
    AKA_STORE(&recent->ended_us[0], 0);
    AKA_STORE(&recent->peak_kb, follows ? AKA_LOAD(&recent->peak_kb) : 0);
}

static aka_us averaged(aka_us average_us, aka_us took_us)
{
    return average_us > 0 ? average_us + (took_us - average_us) / AVERAGE_PART
                          : took_us;
}

static void add_ended(struct aka_recent *recent, aka_us took_us,
                      uint32_t memory_kb, bool is_short, aka_us now_us)
{
    struct aka_top_row row = load_recent(recent, now_us);
    aka_us usual_max_us = row.usual_us > 0
                              ? row.usual_us + row.usual_us / RISE_PART + 1
                              : took_us;

    begin_epoch(recent, now_us);
    AKA_ADD(&recent->ended[0], 1);
    AKA_ADD(&recent->ended_us[0], took_us);
    AKA_STORE(&recent->latest_us, averaged(row.latest_us, took_us));
    if (!is_short) {
        AKA_STORE(&recent->usual_us,
                  aka_min(averaged(row.usual_us, took_us), usual_max_us));
    }
    if (memory_kb > AKA_LOAD(&recent->peak_kb)) {
        AKA_STORE(&recent->peak_kb, memory_kb);
    }
}

void aka_top_end(const struct aka_state *state, struct aka_running *running,
                 const struct aka_top_names *names, aka_us now_us)
{
    aka_us began_us = running ? AKA_LOAD(&running->began_us) : 0;

    if (began_us == 0) {
        return;
    }
    for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
        add_ended(find_recent(state->header->top.recent[kind], names->of[kind],
                              now_us),
                  aka_since(began_us, now_us), AKA_LOAD(&running->memory_kb),
                  aka_history_is_severe(state, now_us), now_us);
    }
    release(running);
}

void aka_top_sweep(const struct aka_state *state, bool (*is_alive)(int32_t))
{
    for (uint32_t i = 0, used = running_used(state); i < used; i++) {
        int32_t pid = AKA_LOAD(&state->running[i].pid);

        if (pid < 0 || (pid > 0 && !is_alive(pid))) {
            release(&state->running[i]);
        }
    }
}

void aka_top_set_size(const struct aka_state *state, int32_t pid,
                      uint64_t bytes)
{
    for (uint32_t i = 0, used = running_used(state); i < used; i++) {
        if (AKA_LOAD(&state->running[i].pid) == pid) {
            AKA_STORE(&state->running[i].memory_kb, (uint32_t)(bytes / 1024));
            return;
        }
    }
}

static void read_running(const struct aka_running *running, struct aka_top *top,
                         aka_us now_us)
{
    aka_us began_us = atomic_load(&running->began_us);
    struct aka_top_names names;
    struct aka_top_row row = {
        .running = 1,
        .on_client = AKA_LOAD(&running->is_on_client) != 0,
        .running_us = aka_since(began_us, now_us),
        .running_bytes = AKA_LOAD(&running->memory_kb) * UINT64_C(1024),
    };

    if (began_us == 0) {
        return;
    }
    for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
        aka_text_load(names.of[kind], running->names[kind], AKA_TEXT_SIZE);
    }
    /* The names may be those of the next request, or a mix of both. */
    if (atomic_load(&running->began_us) != began_us) {
        return;
    }
    row.oldest_us = row.running_us;
    row.peak_bytes = row.running_bytes;
    aka_top_merge(&top->all, &row);
    for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
        memcpy(row.name, names.of[kind], sizeof row.name);
        row.key = aka_top_key(row.name);
        aka_top_add(&top->lists[kind], &row);
    }
}

static void read_recent(const struct aka_recent *recent, struct aka_top *top,
                        enum aka_top_kind kind, aka_us now_us)
{
    struct aka_top_row row = load_recent(recent, now_us);

    if (row.ended == 0) {
        return;
    }
    aka_text_load(row.name, recent->name, sizeof row.name);
    if (aka_top_key(row.name) != row.key) {
        return; /* it is being replaced */
    }
    aka_top_add(&top->lists[kind], &row);
    if (kind == AKA_TOP_ROUTES) {
        aka_top_merge(&top->all, &row);
    }
}

void aka_top_read(const struct aka_state *state, struct aka_top *top,
                  aka_us now_us)
{
    memset(top, 0, sizeof *top);
    top->window_us = aka_min(EPOCH_US + now_us % EPOCH_US,
                             aka_since(state->header->created_us, now_us));
    for (uint32_t i = 0, used = running_used(state); i < used; i++) {
        read_running(&state->running[i], top, now_us);
    }
    aka_gateway_report_read_waiting(state, top, now_us);
    for (unsigned kind = 0; kind < AKA_TOP_KINDS; kind++) {
        for (unsigned i = 0; i < AKA_RECENT_ROWS; i++) {
            read_recent(&state->header->top.recent[kind][i], top, kind, now_us);
        }
        aka_top_sort(&top->lists[kind]);
    }
}
