/* SPDX-License-Identifier: Apache-2.0 */
/* What one configuration's gateways and children share: which children are
 * free, and how each gateway is doing. A slot is a child's place in httpd's
 * scoreboard, and a seat is a gateway's place here.
 *
 * Nothing in it speaks for a client, so whatever is written to it can cost
 * time and nothing else. */
#ifndef AKA_SLOTS_H
#define AKA_SLOTS_H

#include "aka/base.h"

#define AKA_SEATS_MAX 17U
#define AKA_NO_SLOT UINT32_MAX
#define AKA_SLOT_WORD_BITS 64U

enum aka_phase {
    AKA_PHASE_RUNNING,
    AKA_PHASE_STOPPING, /* gracefully, perhaps for a restart */
    AKA_PHASE_REPLACED  /* other children take the newcomers now */
};

struct aka_seat {
    _Alignas(64) _Atomic aka_us beat_us; /* the gateway's last sign of life */
    _Atomic uint32_t queued;
    _Atomic uint32_t is_nearly_full;
};

struct aka_slot {
    _Alignas(64) _Atomic int32_t pid; /* 0 if it has no child that will stay */
};

struct aka_slots_head {
    _Atomic uint32_t phase;
    _Atomic uint32_t queued;    /* in all gateways */
    _Atomic int32_t last_child; /* which is waiting to be replaced, or 0 */
    struct aka_seat seats[AKA_SEATS_MAX];
};

/* A process's own view. */
struct aka_slots {
    struct aka_slots_head *head;
    struct aka_slot *slots;
    _Atomic uint64_t *free;
    _Atomic uint8_t *needs_direct; /* for each server; found out on the way */
    uint32_t count;
    uint32_t seats;
};

static inline uint32_t aka_slot_words(uint32_t count)
{
    return (count + AKA_SLOT_WORD_BITS - 1) / AKA_SLOT_WORD_BITS;
}

static inline uint64_t aka_slot_bit(uint32_t slot)
{
    return UINT64_C(1) << slot % AKA_SLOT_WORD_BITS;
}

size_t aka_slots_bytes(uint32_t count, uint32_t servers);

/* `memory` is aka_slots_bytes() of zeroes, aligned to 64 bytes. */
struct aka_slots aka_slots_view(void *memory, uint32_t count, uint32_t seats);

void aka_slots_set_free(const struct aka_slots *slots, uint32_t slot);

/* Returns whether it was free. */
bool aka_slots_take(const struct aka_slots *slots, uint32_t slot);

/* The lowest free slot of those in the bitmap `usable`, or
 * AKA_NO_SLOT. So the work stays with few children, and the rest stay small. */
uint32_t aka_slots_find(const struct aka_slots *slots, const uint64_t *usable);

uint32_t aka_slots_free_count(const struct aka_slots *slots);
bool aka_slots_have_a_child(const struct aka_slots *slots);

/* Whether requests wait in any gateway but that in `seat`. */
bool aka_slots_are_wanted(const struct aka_slots *slots, uint32_t seat);
void aka_slots_set_queued(const struct aka_slots *slots, uint32_t seat,
                          uint32_t queued);

static inline enum aka_phase aka_slots_phase(const struct aka_slots *slots)
{
    return (enum aka_phase)AKA_LOAD(&slots->head->phase);
}

/* Safe in a signal handler. It never goes back from a later phase. */
void aka_slots_stop(const struct aka_slots *slots);

#endif
