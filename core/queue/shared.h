/* SPDX-License-Identifier: Apache-2.0 */
/* The block that all gateways' queues share, across restarts. Children can
 * write to it. So it has no pointers, every index is reduced or bounded where
 * it is used, sizes have 32 bits so that sums cannot overflow, and stamps are
 * read with aka_since(). A record that is read while it is written is wrong for
 * one decision, which is also harmless. */
#ifndef AKA_QUEUE_SHARED_H
#define AKA_QUEUE_SHARED_H

#include "aka/queue/queue.h"

#define AKA_BUCKETS 8192U
#define AKA_SIGHTINGS 32768U
#define AKA_ROUTES 2048U
#define AKA_WAYS 4U /* places in those two tables where a key may be */
#define AKA_BACKENDS 32U
#define AKA_BIDS 8U

/* Room for a struct, which is copied in and out as a whole. */
#define AKA_RECORD(type, name) _Atomic uint64_t name[(sizeof(type) + 7) / 8]
#define AKA_READ(to, record) aka_record_read((to), (record), sizeof *(to))
#define AKA_WRITE(record, from)                                                \
    aka_record_write((record), (from), sizeof *(from))

static inline void aka_record_read(void *to, const _Atomic uint64_t *record,
                                   size_t size)
{
    for (size_t i = 0; i < size; i += 8) {
        uint64_t word = AKA_LOAD(&record[i / 8]);

        memcpy((char *)to + i, &word, size - i < 8 ? size - i : 8);
    }
}

static inline void aka_record_write(_Atomic uint64_t *record, const void *from,
                                    size_t size)
{
    for (size_t i = 0; i < size; i += 8) {
        uint64_t word = 0;

        memcpy(&word, (const char *)from + i, size - i < 8 ? size - i : 8);
        AKA_STORE(&record[i / 8], word);
    }
}

/* The moving averages of a route's requests. */
struct aka_route {
    uint64_t key;
    uint64_t backend;
    aka_us ended_us; /* when one last did */
    aka_us risen_us; /* when their growth last did */
    uint32_t time_us;
    uint32_t sleep_us; /* of that: neither on a CPU nor waiting for one */
    uint32_t work_us;  /* of that: on a CPU */
    uint32_t growth_kb;
    uint32_t growth_us; /* how long they had slept when they last grew */
    uint16_t
        unhelped_permille; /* of their sleep: while no helper works for them */
    uint16_t brief_permille; /* of them */
    uint8_t ends;            /* how many have been seen, up to a few */
    uint8_t is_sized;        /* one has stopped growing */
};

/* A request that runs, as every gateway sees it. */
struct aka_shared_run {
    uint64_t route;
    uint64_t application;
    uint64_t senders[2];
    uint64_t backend;
    aka_us vouched_us; /* the runs of a gateway that has died drop out */
    aka_us hung_us; /* since when it is overdue or of an unproven route, or 0 */
    uint32_t rule;
    uint32_t expected_kb;  /* that it is yet to take */
    uint16_t time_ms;      /* that it takes, up to a second */
    uint16_t cpu_permille; /* of one CPU, that it is expected to want */
    uint8_t is_starting;   /* it has yet to be measured */
    uint8_t is_runnable;
    uint8_t is_helped;   /* a helper may work for it while it sleeps */
    uint8_t is_overdue;  /* or an exception on a cached route */
    uint8_t is_doubtful; /* it may never end */
    uint8_t is_young;    /* its size is still in doubt */
    uint8_t is_local;
};

_Static_assert(sizeof(struct aka_shared_run)
                   <= sizeof(uint64_t) * AKA_RUN_WORDS,
               "a slot has room for it");

/* Is added to a slot's token while its `run` describes that run. */
#define AKA_PUBLISHED UINT64_C(1)

static inline bool aka_slot_is_published(const struct aka_slot *slot)
{
    return atomic_load(&slot->token) & AKA_PUBLISHED;
}

/* How many requests a bottleneck can work on, once it has been seen full. */
struct aka_gauge {
    _Atomic uint64_t key;
    _Atomic aka_us full_us;
    _Atomic uint32_t room;
};

/* The guard's memory of the requests that are held for one reason. */
struct aka_stall {
    _Atomic aka_us held_us;       /* when one last was */
    _Atomic aka_us held_since_us; /* without a break */
    _Atomic aka_us joined_us;     /* when the latest arrived */
    _Atomic aka_us moved_us;      /* when one last started */
    _Atomic aka_us proved_us;     /* when a probe last ended soon */
    _Atomic uint32_t probes;      /* since then */
};

/* A request that a gateway would like to start next. */
struct aka_bid {
    struct aka_classes classes;
    aka_us arrived_us;
    uint32_t rule;
    uint32_t max_running;
    uint8_t tier;
    uint8_t is_local;
    uint8_t is_limited; /* it waits for more than a worker */
};

struct aka_shared_gateway {
    _Alignas(64) _Atomic aka_us beat_us;
    _Atomic aka_us bid_us;
    _Atomic uint32_t bid_count;
    _Atomic uint32_t held_by_reserve;
    _Atomic uint32_t yielded; /* 1 more than `starts` when it last did, or 0 */
    AKA_RECORD(struct aka_bid, bids[AKA_BIDS]);
    _Atomic uint32_t loads[AKA_BUCKETS];
};

/* Every start writes the first two fields, so they have their own cache line.
 * NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding) */
struct aka_shared {
    _Alignas(64) _Atomic uint32_t starts;
    _Atomic uint32_t credit; /* the weight that the oldest are owed */
    _Alignas(64) _Atomic uint32_t version; /* of the runs and the usages */
    _Atomic uint32_t gateways_used;
    _Atomic aka_us
        crowded_us;          /* a quick request last had to wait for a worker */
    _Atomic uint64_t caller; /* the sender as which the site may call itself */
    _Atomic aka_us called_us;   /* such a call last ended in a full pool */
    _Atomic aka_us starting_us; /* a gateway has the lock of start_alone() */

    _Atomic aka_us sampled_us; /* the machine's load and the backends */
    _Atomic aka_us next_us;    /* when the CPUs will be ready for another */
    _Atomic aka_us busy_us;    /* when the site last kept its CPUs so */

    /* The average of unrelated programs' busy threads. */
    _Atomic uint32_t neighbours_permille;

    _Atomic uint32_t rivals;   /* of those: that compete for our CPUs */
    _Atomic uint32_t runnable; /* all threads that do */
    _Atomic uint32_t helping;  /* busy threads of helpers */
    _Atomic uint32_t
        steady; /* the fewest other busy threads since `steady_us` */
    _Atomic aka_us steady_us;
    _Atomic aka_us tested_us;
    _Atomic uint32_t suspects; /* threads under test, which may be neighbours */
    _Atomic uint32_t tested_asleep; /* children, when that test began */
    struct aka_gauge helpers; /* the CPUs, as a local database fills them */
    struct aka_gauge backends[AKA_BACKENDS];
    struct aka_stall stalls[AKA_HOLDS];

    _Atomic uint32_t sightings[AKA_SIGHTINGS];
    AKA_RECORD(struct aka_route, routes[AKA_ROUTES]);
    struct aka_shared_gateway gateways[AKA_GATEWAYS_MAX];
};

#endif
