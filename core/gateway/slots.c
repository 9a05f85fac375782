/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/gateway/slots.h"

/* `latest` has the phase in its lowest bits, and the generation above them. */
#define PHASE_BITS 3
#define PHASE_MASK ((1U << PHASE_BITS) - 1)

size_t aka_slots_bytes(uint32_t count)
{
    size_t bitmap_bytes = aka_slot_words(count) * sizeof(uint64_t);

    return sizeof(struct aka_slots_head) + count * sizeof(struct aka_slot)
           + (bitmap_bytes + 63) / 64 * 64;
}

struct aka_slots aka_slots_view(void *memory, uint32_t count)
{
    struct aka_slots view = {.head = memory, .count = count};

    view.slots = (struct aka_slot *)(view.head + 1);
    view.free = (_Atomic uint64_t *)(view.slots + count);
    return view;
}

void aka_slots_set_free(const struct aka_slots *slots, uint32_t slot)
{
    atomic_fetch_or(&slots->free[slot / AKA_SLOT_WORD_BITS],
                    aka_slot_bit(slot));
}

bool aka_slots_take(const struct aka_slots *slots, uint32_t slot)
{
    return atomic_fetch_and(&slots->free[slot / AKA_SLOT_WORD_BITS],
                            ~aka_slot_bit(slot))
           & aka_slot_bit(slot);
}

uint32_t aka_slots_find(const struct aka_slots *slots, const uint64_t *usable,
                        uint32_t from)
{
    uint32_t words = aka_slot_words(slots->count);

    /* The first word comes twice: from `from` on, and at last the whole. */
    for (uint32_t i = 0; i <= words; i++) {
        uint32_t word = (from / AKA_SLOT_WORD_BITS + i) % words;
        uint64_t bits = atomic_load(&slots->free[word]) & usable[word]
                        & (i == 0 ? ~(aka_slot_bit(from) - 1) : UINT64_MAX);

        if (bits) {
            return word * AKA_SLOT_WORD_BITS + (uint32_t)__builtin_ctzll(bits);
        }
    }
    return AKA_NO_SLOT;
}

uint32_t aka_slots_free_count(const struct aka_slots *slots)
{
    uint32_t count = 0;

    for (uint32_t word = 0; word < aka_slot_words(slots->count); word++) {
        count += (uint32_t)__builtin_popcountll(AKA_LOAD(&slots->free[word]));
    }
    return count;
}

void aka_slots_set_staying(const struct aka_slots *slots, uint32_t slot,
                           uint32_t generation)
{
    atomic_store(&slots->slots[slot].stays, generation + 1);
}

bool aka_slots_set_leaving(const struct aka_slots *slots, uint32_t slot,
                           uint32_t generation)
{
    uint32_t mark = generation + 1;

    return atomic_compare_exchange_strong(&slots->slots[slot].stays, &mark, 0);
}

uint32_t aka_slots_staying(const struct aka_slots *slots, uint32_t generation)
{
    uint32_t count = 0;

    for (uint32_t slot = 0; slot < slots->count; slot++) {
        count += atomic_load(&slots->slots[slot].stays) > generation;
    }
    return count;
}

bool aka_slots_try_to_leave(const struct aka_slots *slots, uint32_t slot,
                            uint32_t generation)
{
    if (!aka_slots_set_leaving(slots, slot, generation)
        || aka_slots_staying(slots, generation) > 0) {
        return true;
    }
    aka_slots_set_staying(slots, slot, generation);
    return false;
}

bool aka_slots_are_wanted(const struct aka_slots *slots, uint32_t gateway)
{
    return aka_slots_total(slots, AKA_TALLY_QUEUED)
           != (gateway < AKA_GATEWAYS_MAX ? atomic_load(
                   &slots->head->gateways[gateway].tallies[AKA_TALLY_QUEUED])
                                          : 0);
}

void aka_slots_set_tally(const struct aka_slots *slots, uint32_t gateway,
                         enum aka_tally tally, uint32_t count)
{
    uint32_t before =
        atomic_exchange(&slots->head->gateways[gateway].tallies[tally], count);

    atomic_fetch_add(&slots->head->totals[tally], count - before);
}

void aka_generation_begin(struct aka_slots_head *head, uint32_t generation)
{
    atomic_store(&head->latest, generation << PHASE_BITS | AKA_PHASE_RUNNING);
}

static enum aka_phase phase_in(uint32_t latest, uint32_t generation)
{
    return (latest & ~PHASE_MASK) == generation << PHASE_BITS
               ? (enum aka_phase)aka_min(latest & PHASE_MASK,
                                         AKA_PHASE_REPLACED)
               : AKA_PHASE_REPLACED;
}

enum aka_phase aka_generation_phase(const struct aka_slots_head *head,
                                    uint32_t generation)
{
    return phase_in(atomic_load(&head->latest), generation);
}

uint32_t aka_generation_age(const struct aka_slots_head *head,
                            uint32_t generation)
{
    return (AKA_LOAD(&head->latest) - (generation << PHASE_BITS)) >> PHASE_BITS;
}

enum aka_phase aka_generation_latest_phase(const struct aka_slots_head *head)
{
    uint32_t latest = atomic_load(&head->latest);

    return phase_in(latest, latest >> PHASE_BITS);
}

bool aka_generations_have_ended(const struct aka_slots_head *head)
{
    enum aka_phase phase = aka_generation_latest_phase(head);

    return phase == AKA_PHASE_DRAINING || phase == AKA_PHASE_STOPPING;
}

void aka_generation_move(struct aka_slots_head *head, uint32_t generation,
                         enum aka_phase phase)
{
    static const unsigned moves[AKA_PHASE_REPLACED + 1] = {
        [AKA_PHASE_RUNNING] = AKA_TO(AKA_PHASE_RESTARTING)
                              | AKA_TO(AKA_PHASE_DRAINING)
                              | AKA_TO(AKA_PHASE_STOPPING),
        [AKA_PHASE_RESTARTING] =
            AKA_TO(AKA_PHASE_LOADING) | AKA_TO(AKA_PHASE_DRAINING),
        [AKA_PHASE_LOADING] = AKA_TO(AKA_PHASE_DRAINING)};
    uint32_t latest = atomic_load(&head->latest);

    while ((moves[phase_in(latest, generation)] & AKA_TO(phase))
           && !atomic_compare_exchange_weak(&head->latest, &latest,
                                            generation << PHASE_BITS | phase)) {
    }
}
