/* SPDX-License-Identifier: Apache-2.0 */
/* The notes' part of the shared state. */
#ifndef AKA_STATE_NOTES_H
#define AKA_STATE_NOTES_H

#include "aka/state/notes.h"

#define AKA_ENDED_NOTES 512U

struct aka_shared_note {
    _Alignas(64) _Atomic aka_us stamp_us; /* 0 while the rest is not valid */
    _Atomic aka_us took_us;
    _Atomic uint64_t client[2];
    _Atomic uint32_t count;
    _Atomic uint32_t flags;
    _Atomic uint32_t memory_kb;
    _Atomic int32_t pid;
    _Atomic char text[AKA_NOTE_SIZE];
};

/* `ended` is a ring. It gets one note for each `step_us` of the workers' time,
 * and the step is set at each lap so that the next takes about a minute.
 * NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct aka_notes {
    /* Every request writes here, so nothing else shares this cache line. */
    _Alignas(64) _Atomic uint32_t ended_count;
    _Atomic uint64_t worked_us;
    _Atomic aka_us step_us;
    _Atomic aka_us lap_began_us;
    _Atomic uint64_t lap_worked_us; /* `worked_us` at that time */
    struct aka_shared_note ended[AKA_ENDED_NOTES];
};

void aka_note_store(struct aka_shared_note *shared,
                    const struct aka_note *note);

/* Bounds every value. False if the note is vacant or is being rewritten. */
bool aka_note_load(struct aka_note *note, const struct aka_shared_note *shared);

#endif
