/* SPDX-License-Identifier: Apache-2.0 */
#include "state/notes.h"

#include "state/layout.h"
#include "state/shared_text.h"

#define LAP_US (60 * AKA_SECOND)
#define CUT_MARK "..."

/* Far above any real count, and small enough to add up. */
#define COUNT_MAX (1U << 20)

/* `length` is AKA_NOTE_SIZE once the text has been cut. */
static void append(char *text, size_t *length, struct aka_str part)
{
    size_t count = (size_t)aka_min((int64_t)part.length,
                                   (int64_t)(AKA_NOTE_SIZE - *length));
    char *end = text + *length;

    *length += count;
    for (size_t i = 0; i < count; i++) {
        char c = part.text[i];

        end[i] = (char)(aka_printable(c) == c ? c : '*');
    }
}

void aka_note_init(struct aka_note *note, const struct aka_request *request,
                   aka_us stamp_us)
{
    struct aka_str query = request->target;
    struct aka_str path = aka_target_path(&query);
    size_t length = 0;

    *note = (struct aka_note){
        .stamp_us = stamp_us, .client = request->client, .count = 1};
    append(note->text, &length, request->method);
    append(note->text, &length, (struct aka_str){" ", 1});
    append(note->text, &length, request->host);
    append(note->text, &length, aka_str_until(&path, ';'));
    for (const char *separator = "?"; query.length > 0; separator = "&") {
        struct aka_str value = aka_str_until(&query, '&');
        struct aka_str name = aka_str_until(&value, '=');

        /* A word with no "=", or with only base64's padding, is a value. */
        append(note->text, &length, (struct aka_str){separator, 1});
        if (value.length > 0 && value.text[0] != '=') {
            append(note->text, &length,
                   (struct aka_str){name.text, name.length + 1});
        }
    }
    if (length == AKA_NOTE_SIZE) {
        memcpy(note->text + length - sizeof CUT_MARK, CUT_MARK,
               sizeof CUT_MARK);
    }
}

void aka_note_store(struct aka_shared_note *shared, const struct aka_note *note)
{
    uint64_t client[2];

    memcpy(client, &note->client, sizeof client);
    AKA_STORE(&shared->stamp_us, 0);
    atomic_thread_fence(memory_order_release);
    AKA_STORE(&shared->took_us, note->took_us);
    AKA_STORE(&shared->client[0], client[0]);
    AKA_STORE(&shared->client[1], client[1]);
    AKA_STORE(&shared->count, note->count);
    AKA_STORE(&shared->flags, note->flags);
    AKA_STORE(&shared->memory_kb, note->memory_kb);
    AKA_STORE(&shared->pid, note->pid);
    aka_text_store(shared->text, note->text, AKA_NOTE_SIZE);
    atomic_store_explicit(&shared->stamp_us, note->stamp_us,
                          memory_order_release);
}

bool aka_note_load(struct aka_note *note, const struct aka_shared_note *shared)
{
    aka_us stamp_us = atomic_load(&shared->stamp_us);
    uint64_t client[2] = {AKA_LOAD(&shared->client[0]),
                          AKA_LOAD(&shared->client[1])};

    note->stamp_us = stamp_us;
    note->took_us = aka_load_duration(&shared->took_us);
    memcpy(&note->client, client, sizeof client);
    note->count = (uint32_t)aka_clamp(AKA_LOAD(&shared->count), 1, COUNT_MAX);
    note->flags = AKA_LOAD(&shared->flags);
    note->memory_kb = AKA_LOAD(&shared->memory_kb);
    note->pid = (int32_t)aka_max(AKA_LOAD(&shared->pid), 0);
    aka_text_load(note->text, shared->text, AKA_NOTE_SIZE);
    return stamp_us > 0 && atomic_load(&shared->stamp_us) == stamp_us;
}

void aka_note_begin(const struct aka_worker *worker,
                    const struct aka_note *note)
{
    if (aka_record_of(worker)) {
        aka_note_store(&worker->record->request, note);
    }
}

/* NULL if a later request has taken its place, as in a pipeline. */
static struct aka_shared_note *shown(const struct aka_worker *worker,
                                     const struct aka_note *note)
{
    struct aka_worker_record *record = aka_record_of(worker);

    return record && AKA_LOAD(&record->request.stamp_us) <= note->stamp_us
               ? &record->request
               : NULL;
}

void aka_note_set_flags(const struct aka_worker *worker, struct aka_note *note,
                        uint32_t flags)
{
    struct aka_shared_note *running = shown(worker, note);

    note->flags = flags;
    if (running) {
        AKA_STORE(&running->flags, flags);
    }
}

static void begin_lap(struct aka_notes *notes, aka_us now_us)
{
    uint64_t worked_us = AKA_LOAD(&notes->worked_us);
    uint64_t lap_worked_us =
        worked_us - atomic_exchange(&notes->lap_worked_us, worked_us);
    aka_us lap_us =
        aka_since(atomic_exchange(&notes->lap_began_us, now_us), now_us);
    double step_us =
        (double)lap_worked_us / AKA_ENDED_NOTES * LAP_US / (double)(lap_us + 1);

    AKA_STORE(&notes->step_us,
              lap_us < AKA_DURATION_MAX && step_us < (double)AKA_DURATION_MAX
                  ? (aka_us)step_us
                  : 0);
}

/* A request that is shorter than a step is kept by chance, and then stands for
 * as many of its kind as fill a step. */
void aka_note_end(const struct aka_state *state,
                  const struct aka_worker *worker, struct aka_note *note,
                  aka_us now_us)
{
    struct aka_notes *notes = &state->header->notes;
    struct aka_shared_note *running = shown(worker, note);
    aka_us step_us = aka_clamp(AKA_LOAD(&notes->step_us), 1, AKA_DURATION_MAX);
    aka_us took_us = aka_max(now_us - note->stamp_us, 1);

    if (running) {
        note->memory_kb = AKA_LOAD(&running->memory_kb);
        AKA_STORE(&running->stamp_us, 0);
    }
    if (aka_since(AKA_LOAD(&notes->lap_began_us), now_us) > 2 * LAP_US) {
        begin_lap(notes, now_us);
    }
    if ((aka_us)(AKA_ADD(&notes->worked_us, took_us) % (uint64_t)step_us)
            + took_us
        >= step_us) {
        uint32_t number = AKA_ADD(&notes->ended_count, 1);

        note->stamp_us = now_us;
        note->took_us = aka_max(took_us, step_us);
        note->count = (uint32_t)aka_min((note->took_us + took_us / 2) / took_us,
                                        COUNT_MAX);
        aka_note_store(&notes->ended[number % AKA_ENDED_NOTES], note);
        if ((number + 1) % AKA_ENDED_NOTES == 0) {
            begin_lap(notes, now_us);
        }
    }
}

void aka_notes_set_size(const struct aka_state *state, int32_t pid,
                        uint64_t bytes)
{
    for (uint32_t n = 0; n < state->shape.groups; n++) {
        struct aka_group group = aka_group_at(state, n);

        for (uint32_t i = 0, used = aka_group_used(&group); i < used; i++) {
            if (aka_claim_pid(AKA_LOAD(&group.records[i].claim)) == pid) {
                AKA_STORE(&group.records[i].request.memory_kb,
                          (uint32_t)(bytes / 1024));
                return;
            }
        }
    }
}
