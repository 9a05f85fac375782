/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/pressure.h"

#include "learn/ewma.h"

/* How long a group counts as short after a newcomer had to wait. */
#define SHORT_US (5 * AKA_SECOND)

/* A queue proves a shortage once it has stood this long with no more workers
 * joining in. A free worker may be slow to wake, so it takes longer unless the
 * group is known to be full, and longer still if one is known to be free. */
#define PROOF_US (25 * AKA_MS)
#define PROOF_WHEN_FULL_US (AKA_MS / 2)
#define PROOF_WHEN_FREE_US (250 * AKA_MS)
#define LOOK_VALID_US (20 * AKA_MS)
#define FULL_AT_VALID_US AKA_SECOND

/* How long a picked worker is given to take a newcomer. */
#define HANDOVER_US (50 * AKA_MS)

/* Connections that never idle give way once a newcomer has waited this long. */
#define ROTATE_AFTER_US (300 * AKA_MS)

/* No listener's queue is longer. A larger distance has wrapped or is garbage.
 */
#define QUEUE_MAX (1U << 20)

/* The delay in the queue that is worth reconnects to avoid. Both go with the
 * round trip, for which the learned timeout stands in. */
#define TOLERANCE_DIVISOR 5
#define TOLERANCE_MIN_US (40 * AKA_MS)
#define TOLERANCE_MAX_US (160 * AKA_MS)

/* The more responses close, the more often a page goes through the queue, so
 * the less delay it can bear: this many times less when all do. */
#define FULL_SHARE_STRICTNESS 4

/* The share of announced closes follows the excess delay, in tolerances. The
 * gains are low, since a page takes seconds to feel a change. */
#define ERROR_MAX 3
#define ERROR_AT_EASE (-10) /* with half the group to spare, let go quickly */
#define PROPORTIONAL_GAIN 0.05
#define INTEGRAL_GAIN_PER_S 0.1
#define STEP_MAX_S 0.5

/* With every response closing, nothing could be learned. A few are spared,
 * unless so few workers are turning over that each one kept would be felt. */
#define SHARE_MAX 0.97
#define LEARNING_WORKERS 4

/* Where closing frees no worker time, this share still lets the queue move. */
#define FAIR_SHARE 0.1

/* The weight of the past in the means of idle and set-up times. */
#define COST_ALPHA 0.98

/* A close has costs that the set-up time does not show, so it has to save more
 * than a little. Where both times are tiny, it is worth it for fairness. */
#define SETUP_SHARE_MAX 0.85
#define SETUP_NEGLIGIBLE_US (20 * AKA_MS)

static double clip(double value, double low, double high)
{
    if (value < low) {
        return low;
    }
    return value > high ? high : value;
}

/* How many connections are still to be served before `place`. */
static uint32_t ahead_of(const struct aka_pressure *pressure, uint32_t place)
{
    uint32_t ahead = place - AKA_LOAD(&pressure->served);

    return ahead <= QUEUE_MAX ? ahead : 0;
}

void aka_pressure_served(struct aka_pressure *pressure, aka_us now_us)
{
    if (AKA_ADD(&pressure->served, 1) + 1 == AKA_LOAD(&pressure->timed_place)) {
        aka_us timed_us =
            aka_since(AKA_LOAD(&pressure->timed_since_us), now_us);

        AKA_STORE(&pressure->delay_us, timed_us < SHORT_US ? timed_us : 0);
    }
}

/* The time that a newcomer spends in the queue: as long as the last one timed
 * took, or as the one being timed has taken so far. */
static aka_us measure_delay_us(struct aka_pressure *pressure, uint32_t waiting,
                               aka_us now_us)
{
    aka_us timed_us = aka_since(AKA_LOAD(&pressure->timed_since_us), now_us);
    aka_us delay_us = aka_clamp(AKA_LOAD(&pressure->delay_us), 0, SHORT_US);
    bool is_timing = waiting > 0 && timed_us < AKA_DURATION_MAX;

    if (is_timing && ahead_of(pressure, AKA_LOAD(&pressure->timed_place)) > 0) {
        delay_us = aka_clamp(timed_us, delay_us, SHORT_US);
        aka_pressure_note_shortage(pressure, now_us);
        AKA_STORE(&pressure->delay_us, delay_us);
        return delay_us;
    }
    /* One that was served long ago tells nothing of the present. */
    if (!is_timing || timed_us > delay_us + AKA_SECOND) {
        delay_us = 0;
    }
    AKA_STORE(&pressure->timed_since_us, waiting > 0 ? now_us : 0);
    AKA_STORE(&pressure->timed_place, AKA_LOAD(&pressure->served) + waiting);
    AKA_STORE(&pressure->delay_us, delay_us);
    return delay_us;
}

static aka_us cost_of(const struct aka_pressure *pressure, enum aka_cost cost)
{
    return aka_clamp(AKA_LOAD(&pressure->costs_us[cost]), 0, AKA_DURATION_MAX);
}

void aka_pressure_note_cost(struct aka_pressure *pressure, enum aka_cost cost,
                            aka_us spent_us, aka_us now_us)
{
    if (aka_pressure_is_short(pressure, now_us)) {
        AKA_STORE(&pressure->costs_us[cost],
                  aka_ewma(cost_of(pressure, cost), spent_us, COST_ALPHA));
    }
}

/* A close trades an idle wait for a new connection's handshake. When the CPU
 * is what is short, handshakes slow down, and more of them make it worse. */
static bool closing_pays(const struct aka_pressure *pressure)
{
    aka_us setup_us = cost_of(pressure, AKA_COST_SETUP);

    return setup_us < SETUP_NEGLIGIBLE_US
           || (double)setup_us
                  < SETUP_SHARE_MAX * (double)cost_of(pressure, AKA_COST_IDLE);
}

static bool is_at_capacity(const struct aka_load *load)
{
    return load->capacity > 0 && load->occupied >= load->capacity;
}

/* A group with about this few workers left is as good as full. */
static int64_t margin_of(const struct aka_load *load)
{
    return aka_max(load->capacity / 8, 2);
}

/* A queue at a group well below its size waits for forks or for the CPU. Closes
 * would leave workers idle, and httpd would then see no reason to fork. */
static bool has_workers_to_come(const struct aka_load *load)
{
    return load->waiting > 0
           && (int64_t)load->capacity - load->occupied > margin_of(load);
}

/* The workers that are free, or can be made so. */
static int64_t slack_of(const struct aka_load *load)
{
    return (int64_t)load->capacity - load->occupied + load->offers;
}

/* From -1, for no delay at all, to ERROR_MAX. */
static double excess_delay(aka_us delay_us, aka_us timeout_us, double share)
{
    aka_us tolerance_us = aka_clamp(timeout_us / TOLERANCE_DIVISOR,
                                    TOLERANCE_MIN_US, TOLERANCE_MAX_US);
    double felt_us =
        (double)delay_us * (1 + (FULL_SHARE_STRICTNESS - 1) * share);

    return clip(felt_us / (double)tolerance_us - 1, -1, ERROR_MAX);
}

static void steer_announcements(struct aka_pressure *pressure,
                                const struct aka_load *load, aka_us delay_us,
                                aka_us timeout_us, aka_us elapsed_us)
{
    double integral =
        clip((double)AKA_LOAD(&pressure->integral_ppm) / AKA_PPM, 0, 1);
    double error = excess_delay(delay_us, timeout_us, integral);
    double seconds = (double)elapsed_us / AKA_SECOND;
    int64_t usable = aka_max((int64_t)load->occupied - load->pinned, 1);
    bool pays = closing_pays(pressure) && !has_workers_to_come(load);
    double share;

    if (!pays && integral > FAIR_SHARE) {
        error = -ERROR_MAX;
    }
    if (load->waiting == 0 && slack_of(load) > load->capacity / 2) {
        error = ERROR_AT_EASE;
    }
    /* A silence counts in full toward letting go, but not toward closing. */
    if (error > 0 && seconds > STEP_MAX_S) {
        seconds = STEP_MAX_S;
    }
    integral = clip(integral + INTEGRAL_GAIN_PER_S * error * seconds, 0, 1);
    share = clip(integral + PROPORTIONAL_GAIN * error, 0, 1);

    /* With a queue as long as the workers that can turn over, the last in it
     * would wait out a whole page. That cannot wait for the integral. */
    if (pays && (error > 0 || is_at_capacity(load))
        && load->waiting >= usable) {
        share = 1;
    }
    if (usable >= LEARNING_WORKERS) {
        share = clip(share, 0, SHARE_MAX);
    }
    AKA_STORE(&pressure->integral_ppm, (int32_t)(integral * AKA_PPM));
    AKA_STORE(&pressure->announce_ppm, (uint32_t)(share * AKA_PPM));
}

/* A protected connection cannot be taken back. So in a group that has been
 * short, it may stay only while this much is free or can be reclaimed. */
static bool is_crowded(const struct aka_load *load, aka_us delay_us)
{
    return delay_us >= TOLERANCE_MIN_US || slack_of(load) < margin_of(load);
}

/* A queue that could fill the whole group need not be timed first. */
static bool is_swamped(const struct aka_load *load)
{
    return load->capacity > 0 && load->waiting >= load->capacity;
}

/* The newcomers that have waited too long for a worker. */
static uint32_t overdue(const struct aka_pressure *pressure,
                        const struct aka_load *load, aka_us now_us)
{
    aka_us since_us = AKA_LOAD(&pressure->timed_since_us);

    if (since_us == 0 || aka_since(since_us, now_us) < ROTATE_AFTER_US) {
        return 0;
    }
    return (uint32_t)aka_min(
        ahead_of(pressure, AKA_LOAD(&pressure->timed_place)), load->waiting);
}

void aka_pressure_update(struct aka_pressure *pressure,
                         const struct aka_load *load, aka_us timeout_us,
                         aka_us elapsed_us, aka_us now_us)
{
    aka_us delay_us = measure_delay_us(pressure, load->waiting, now_us);
    bool is_short = aka_pressure_is_short(pressure, now_us);

    /* Each shortage starts from the guess that closing pays. */
    if (!is_short || cost_of(pressure, AKA_COST_IDLE) == 0) {
        AKA_STORE(&pressure->costs_us[AKA_COST_IDLE], timeout_us / 2);
        AKA_STORE(&pressure->costs_us[AKA_COST_SETUP], 0);
    }
    steer_announcements(pressure, load, delay_us, timeout_us, elapsed_us);
    AKA_STORE(&pressure->rotations, overdue(pressure, load, now_us));
    AKA_STORE(&pressure->pinned, load->pinned);
    AKA_STORE(&pressure->waiting, load->waiting);
    AKA_STORE(&pressure->crowded,
              is_swamped(load) || (is_short && is_crowded(load, delay_us)));
}

static uint32_t on_their_way(const struct aka_pressure *pressure, aka_us now_us)
{
    if (aka_since(AKA_LOAD(&pressure->picked_us), now_us) > HANDOVER_US) {
        return 0;
    }
    return ahead_of(pressure, AKA_LOAD(&pressure->picked_until));
}

/* A group that forks on demand, or whose size is not known, is full at
 * whatever level it was last found to be. */
static bool is_known_full(const struct aka_pressure *pressure,
                          const struct aka_load *load, aka_us now_us)
{
    return is_at_capacity(load)
           || (load->occupied == AKA_LOAD(&pressure->full_at)
               && aka_since(AKA_LOAD(&pressure->full_us), now_us)
                      < FULL_AT_VALID_US);
}

/* For how long the queue has stood, with a watcher to see it. */
static aka_us standing_us(struct aka_pressure *pressure,
                          const struct aka_load *load, aka_us now_us)
{
    aka_us seen_us = atomic_exchange(&pressure->seen_standing_us, now_us);

    if (AKA_LOAD(&pressure->standing_us) == 0
        || aka_since(seen_us, now_us) > LOOK_VALID_US
        || load->occupied > AKA_LOAD(&pressure->standing_at)) {
        AKA_STORE(&pressure->standing_us, now_us);
        AKA_STORE(&pressure->standing_at, load->occupied);
    }
    return aka_since(AKA_LOAD(&pressure->standing_us), now_us);
}

static bool is_proven(struct aka_pressure *pressure,
                      const struct aka_load *load, aka_us now_us)
{
    aka_us stood_us = standing_us(pressure, load, now_us);

    if (load->free != AKA_FREE_UNKNOWN) {
        return load->free == 0 || stood_us >= PROOF_WHEN_FREE_US;
    }
    if (stood_us >= PROOF_US) {
        AKA_STORE(&pressure->full_at, AKA_LOAD(&pressure->standing_at));
        AKA_STORE(&pressure->full_us, now_us);
        return true;
    }
    return stood_us >= PROOF_WHEN_FULL_US
           && is_known_full(pressure, load, now_us);
}

uint32_t aka_pressure_need(struct aka_pressure *pressure,
                           const struct aka_load *load, aka_us now_us)
{
    uint32_t coming = on_their_way(pressure, now_us);

    if (load->waiting <= coming) {
        AKA_STORE(&pressure->standing_us, 0);
        return 0;
    }
    if (!is_proven(pressure, load, now_us)) {
        return 0;
    }
    aka_pressure_note_shortage(pressure, now_us);
    return load->waiting - coming;
}

bool aka_pressure_picked(struct aka_pressure *pressure, aka_us now_us)
{
    bool is_overdue =
        aka_since(AKA_LOAD(&pressure->picked_us), now_us) > HANDOVER_US;

    AKA_STORE(&pressure->picked_until,
              AKA_LOAD(&pressure->served) + on_their_way(pressure, now_us) + 1);
    AKA_STORE(&pressure->picked_us, now_us);
    return is_overdue;
}

void aka_pressure_declined(struct aka_pressure *pressure)
{
    AKA_ADD(&pressure->picked_until, UINT32_MAX);
}

bool aka_pressure_announces(struct aka_pressure *pressure, bool is_protected)
{
    uint32_t share_ppm = AKA_LOAD(&pressure->announce_ppm);

    if (is_protected && AKA_LOAD(&pressure->crowded)) {
        share_ppm = (uint32_t)aka_max(share_ppm, SHARE_MAX * AKA_PPM);
    }
    /* Spaced evenly: a run of closes would put its clients all in the queue
     * at once. */
    return share_ppm > 0
           && AKA_ADD(&pressure->dither_ppm, share_ppm) % AKA_PPM < share_ppm;
}

bool aka_pressure_rotates(struct aka_pressure *pressure)
{
    uint32_t left = AKA_LOAD(&pressure->rotations);

    return left > 0
           && atomic_compare_exchange_strong(&pressure->rotations, &left,
                                             left - 1);
}

bool aka_pressure_is_short(const struct aka_pressure *pressure, aka_us now_us)
{
    return aka_since(AKA_LOAD(&pressure->short_us), now_us) < SHORT_US;
}
