/* SPDX-License-Identifier: Apache-2.0 */
/* What gateways and children share, across graceful restarts: which children
 * are free, what each takes and runs, how each gateway is doing, and which
 * generation is at work. A slot is a child's place in httpd's scoreboard.
 *
 * Nothing in it speaks for a client, so whatever is written to it can cost
 * time and nothing else. */
#ifndef AKA_SLOTS_H
#define AKA_SLOTS_H

#include "aka/base.h"

/* Of all generations together. */
#define AKA_GATEWAYS_MAX 128U
#define AKA_NO_SLOT UINT32_MAX
#define AKA_SLOT_WORD_BITS 64U

/* Of a generation, which is the gateways and children of one configuration.
 *
 *     RUNNING ──> RESTARTING ──> LOADING ──> REPLACED
 *        ├────────────┴────────────┴───────> DRAINING
 *        └──────> STOPPING
 *
 * Other versions of the module write these numbers, so they never change. */
enum aka_phase {
    AKA_PHASE_RUNNING,
    AKA_PHASE_RESTARTING, /* its children start nothing, and wait for word */
    AKA_PHASE_LOADING,    /* likewise, and word is sure to come */
    AKA_PHASE_DRAINING,   /* none follows that could run its requests */
    AKA_PHASE_STOPPING,   /* likewise, and the parent waits for its children */
    AKA_PHASE_REPLACED    /* a later one's children run its requests */
};

/* What each gateway counts of its own, and all of them add up. */
enum aka_tally {
    AKA_TALLY_QUEUED,
    AKA_TALLY_EARLY,     /* requests that were queued before they were whole */
    AKA_TALLY_DOWNLOADS, /* children that only wait for a download's end */
    AKA_TALLIES
};

/* The memory of one child, or of one gateway. */
struct aka_usage {
    _Atomic uint32_t private_kb; /* 0 if there is no such process */
    _Atomic uint32_t fresh_kb;   /* before its first request */
    _Atomic uint32_t swap_kb;
    _Atomic uint32_t peak_kb;
    _Atomic int32_t sharing_kb; /* its proportional size less `private_kb` */
};

struct aka_gateway_slot {
    _Alignas(64) _Atomic aka_us beat_us; /* its last sign of life */
    _Atomic uint32_t tallies[AKA_TALLIES];
    _Atomic uint32_t is_nearly_full;
    _Atomic uint32_t has_demand; /* it has added one to that eventfd */
    struct aka_usage usage;
};

#define AKA_RUN_WORDS 10U

/* The child writes the first group with each request, and the gateways the
 * second, so each has its own cache lines. */
struct aka_slot {
    _Alignas(64) _Atomic int32_t pid; /* 0 if it has no child */
    _Atomic uint32_t stays; /* its generation plus 1, or 0 if it is leaving */
    _Atomic uint32_t is_serving;

    /* Names the latest run. A gateway may hear of its request's end only after
     * another has given that child the next. So it is set before the child has
     * the request, and no earlier run may touch `run`. */
    _Alignas(64) _Atomic uint64_t token;
    _Atomic uint64_t backend; /* that its request has been proxied to, or 0 */
    struct aka_usage usage;
    _Atomic uint64_t run[AKA_RUN_WORDS]; /* the queue's account of it */
};

struct aka_slots_head {
    _Atomic uint32_t
        latest; /* generation and its phase; first in any version */
    _Atomic uint32_t totals[AKA_TALLIES];
    _Atomic aka_us restarts_us[2]; /* the last and the one before, or 0 */
    struct aka_gateway_slot gateways[AKA_GATEWAYS_MAX];
};

/* A process's own view. */
struct aka_slots {
    struct aka_slots_head *head;
    struct aka_slot *slots;
    _Atomic uint64_t *free;
    uint32_t count;
};

static inline uint32_t aka_slot_words(uint32_t count)
{
    return (count + AKA_SLOT_WORD_BITS - 1) / AKA_SLOT_WORD_BITS;
}

static inline uint64_t aka_slot_bit(uint32_t slot)
{
    return UINT64_C(1) << slot % AKA_SLOT_WORD_BITS;
}

/* A multiple of 64. */
size_t aka_slots_bytes(uint32_t count);

/* `memory` began as aka_slots_bytes() of zeroes, aligned to 64 bytes. */
struct aka_slots aka_slots_view(void *memory, uint32_t count);

void aka_slots_set_free(const struct aka_slots *slots, uint32_t slot);

/* Returns whether it was free. */
bool aka_slots_take(const struct aka_slots *slots, uint32_t slot);

/* The first free slot of those in the bitmap `usable`, going up from `from` and
 * then round; or AKA_NO_SLOT. From 0, the work stays with few children, and the
 * rest stay small. */
uint32_t aka_slots_find(const struct aka_slots *slots, const uint64_t *usable,
                        uint32_t from);

uint32_t aka_slots_free_count(const struct aka_slots *slots);

/* A gateway that has no child at a stop cannot finish its connections. A child
 * has joined the gateways of its own generation and of earlier ones, so it may
 * leave them only to another that is no older and that stays. */
void aka_slots_set_staying(const struct aka_slots *slots, uint32_t slot,
                           uint32_t generation);

/* False if no child of that generation was staying there. */
bool aka_slots_set_leaving(const struct aka_slots *slots, uint32_t slot,
                           uint32_t generation);

/* How many children stay, of that generation and later ones. */
uint32_t aka_slots_staying(const struct aka_slots *slots, uint32_t generation);

/* Sets the child leaving, unless it is the last. Of two that try at once, both
 * may be refused, but never both let go. */
bool aka_slots_try_to_leave(const struct aka_slots *slots, uint32_t slot,
                            uint32_t generation);

/* Whether requests wait in any gateway but this one, which may be
 * AKA_GATEWAYS_MAX for none. */
bool aka_slots_are_wanted(const struct aka_slots *slots, uint32_t gateway);
void aka_slots_set_tally(const struct aka_slots *slots, uint32_t gateway,
                         enum aka_tally tally, uint32_t count);

static inline uint32_t aka_slots_total(const struct aka_slots *slots,
                                       enum aka_tally tally)
{
    return atomic_load(&slots->head->totals[tally]);
}

/* All others are replaced from then on. */
void aka_generation_begin(struct aka_slots_head *head, uint32_t generation);
enum aka_phase aka_generation_phase(const struct aka_slots_head *head,
                                    uint32_t generation);

/* How many have begun since. */
uint32_t aka_generation_age(const struct aka_slots_head *head,
                            uint32_t generation);

/* The phase of the latest, which is that of all the children that there are. */
enum aka_phase aka_generation_latest_phase(const struct aka_slots_head *head);

/* Whether no later one will come, so that the children which there are, of any
 * generation, have to run all that is left. */
bool aka_generations_have_ended(const struct aka_slots_head *head);

/* It does nothing unless the diagram has that move. Safe in a signal handler.
 */
void aka_generation_move(struct aka_slots_head *head, uint32_t generation,
                         enum aka_phase phase);

#endif
