/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/gateway/slots.h"

size_t aka_slots_bytes(uint32_t count, uint32_t servers)
{
    return sizeof(struct aka_slots_head) + count * sizeof(struct aka_slot)
           + aka_slot_words(count) * sizeof(uint64_t) + servers;
}

struct aka_slots aka_slots_view(void *memory, uint32_t count, uint32_t seats)
{
    struct aka_slots view = {.head = memory, .count = count, .seats = seats};

    view.slots = (struct aka_slot *)(view.head + 1);
    view.free = (_Atomic uint64_t *)(view.slots + count);
    view.needs_direct = (_Atomic uint8_t *)(view.free + aka_slot_words(count));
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

uint32_t aka_slots_find(const struct aka_slots *slots, const uint64_t *usable)
{
    for (uint32_t word = 0; word < aka_slot_words(slots->count); word++) {
        uint64_t bits = atomic_load(&slots->free[word]) & usable[word];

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

bool aka_slots_have_a_child(const struct aka_slots *slots)
{
    for (uint32_t slot = 0; slot < slots->count; slot++) {
        if (atomic_load(&slots->slots[slot].pid) != 0) {
            return true;
        }
    }
    return false;
}

bool aka_slots_are_wanted(const struct aka_slots *slots, uint32_t seat)
{
    for (uint32_t other = 0; other < slots->seats; other++) {
        if (other != seat && atomic_load(&slots->head->seats[other].queued)) {
            return true;
        }
    }
    return false;
}

void aka_slots_set_queued(const struct aka_slots *slots, uint32_t seat,
                          uint32_t queued)
{
    uint32_t before = atomic_exchange(&slots->head->seats[seat].queued, queued);

    AKA_ADD(&slots->head->queued, queued - before);
}

void aka_slots_stop(const struct aka_slots *slots)
{
    uint32_t running = AKA_PHASE_RUNNING;

    atomic_compare_exchange_strong(&slots->head->phase, &running,
                                   AKA_PHASE_STOPPING);
}
