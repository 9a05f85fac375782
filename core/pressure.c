#include "aka/pressure.h"

/* How long a pool counts as short after a newcomer had to wait. */
#define SHORT_US (5 * AKA_SECOND)

/* A queue proves a shortage once it has stood this long with no more workers
 * joining in. A free worker may be slow to wake, so it takes longer unless the
 * pool is known to be full. */
#define PROOF_US (25 * AKA_MS)
#define PROOF_WHEN_FULL_US (AKA_MS / 2)
#define FULL_AT_VALID_US AKA_SECOND

/* How long a reclaimed worker is given to take a newcomer. */
#define HANDOVER_US (50 * AKA_MS)

/* No listener's queue is longer. A larger distance has wrapped or is garbage. */
#define QUEUE_MAX (1U << 20)

#include <stdlib.h>
static double P(const char *n, double d) { const char *v = getenv(n); return v ? atof(v) : d; }

/* The delay that is worth a reconnect to avoid. Both go with the round trip,
 * for which the learned timeout stands in. */
#define TOLERANCE_MIN_US (100 * AKA_MS)
#define TOLERANCE_MAX_US (400 * AKA_MS)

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

/* The time that a newcomer spends in the queue: as long as the last one timed
 * took, or as the one being timed has taken so far. */
static aka_us measure_delay_us(struct aka_pressure *pressure, uint32_t waiting,
                               aka_us now_us)
{
    aka_us timed_us = aka_since(AKA_LOAD(&pressure->timed_since_us), now_us);
    aka_us delay_us = aka_clamp(AKA_LOAD(&pressure->delay_us), 0, SHORT_US);
    bool timing = timed_us < SHORT_US;

    if (waiting == 0) {
        delay_us = 0;
        AKA_STORE(&pressure->timed_since_us, 0);
    }
    else if (timing && ahead_of(pressure, AKA_LOAD(&pressure->timed_place))) {
        delay_us = aka_max(delay_us, timed_us);
        aka_pressure_note_shortage(pressure, now_us);
    }
    else {
        /* It was served at some point since the last tick. */
        delay_us = timing ? aka_max(timed_us - AKA_TICK_US / 2, 0) : 0;
        AKA_STORE(&pressure->timed_since_us, now_us);
        AKA_STORE(&pressure->timed_place,
                  AKA_LOAD(&pressure->served) + waiting);
    }
    AKA_STORE(&pressure->delay_us, delay_us);
    return delay_us;
}

static void steer_announcements(struct aka_pressure *pressure,
                                const struct aka_load *load, aka_us delay_us,
                                aka_us timeout_us, aka_us elapsed_us)
{
    double tolerance_us = P("TOL",0.5) * (double)aka_clamp(timeout_us, 2*TOLERANCE_MIN_US, 2*TOLERANCE_MAX_US);
    double integral = clip((double)AKA_LOAD(&pressure->integral_ppm) / AKA_PPM, 0, 1);
    double error = clip((double)delay_us * (1 + P("KS",2)*integral) / tolerance_us - 1, -1, P("EMAX",3));
    double usable = (double)aka_max((int64_t)load->occupied - load->held, 1);
    double seconds = (double)elapsed_us / AKA_SECOND;
    double share;

    if (error > 0) seconds = clip(seconds, 0, 0.5);
    integral = clip(integral + (error > 0 ? P("KI",0.1) : P("KD",0.1)) * error * seconds, 0, 1);
    share = integral + P("KP",0.05) * error;
    if (delay_us > 0 && load->waiting >= usable * P("QR",1)) {
        share = 1;
    }
    AKA_STORE(&pressure->integral_ppm, (int32_t)(integral * AKA_PPM));
    AKA_STORE(&pressure->announce_ppm, (uint32_t)(clip(share, 0, 1) * AKA_PPM));
}

/* A protected connection cannot be taken back. So in a pool that has been
 * short, it may stay only while this much is free or can be reclaimed. */
static bool is_crowded(const struct aka_load *load, aka_us delay_us)
{
    int64_t slack = (int64_t)load->capacity - load->occupied + load->ripe;

    return delay_us > 0 || slack < aka_max((int64_t)(load->capacity * P("SL",0.125)), 2);
}

void aka_pressure_update(struct aka_pressure *pressure,
                         const struct aka_load *load, aka_us timeout_us,
                         aka_us elapsed_us, aka_us now_us)
{
    aka_us delay_us = measure_delay_us(pressure, load->waiting, now_us);

    steer_announcements(pressure, load, delay_us, timeout_us, elapsed_us);
    AKA_STORE(&pressure->waiting, load->waiting);
    AKA_STORE(&pressure->crowded, aka_pressure_is_short(pressure, now_us) &&
                                      is_crowded(load, delay_us));
}

static uint32_t on_their_way(const struct aka_pressure *pressure, aka_us now_us)
{
    if (aka_since(AKA_LOAD(&pressure->reclaimed_us), now_us) > HANDOVER_US) {
        return 0;
    }
    return ahead_of(pressure, AKA_LOAD(&pressure->reclaimed_until));
}

/* A pool that forks on demand, or whose size is not known, is full at
 * whatever level it was last found to be. */
static bool is_known_full(const struct aka_pressure *pressure,
                          const struct aka_load *load, aka_us now_us)
{
    return (load->capacity > 0 && load->occupied >= load->capacity) ||
           (load->occupied == AKA_LOAD(&pressure->full_at) &&
            aka_since(AKA_LOAD(&pressure->full_us), now_us) < FULL_AT_VALID_US);
}

uint32_t aka_pressure_need(struct aka_pressure *pressure,
                           struct aka_watch *watch, const struct aka_load *load,
                           aka_us now_us)
{
    uint32_t coming = on_their_way(pressure, now_us);
    aka_us stood_us;

    if (load->waiting <= coming) {
        *watch = (struct aka_watch){0};
        return 0;
    }
    if (watch->since_us == 0 || load->occupied > watch->occupied) {
        *watch = (struct aka_watch){now_us, load->occupied};
    }
    stood_us = now_us - watch->since_us;
    if (stood_us >= PROOF_US) {
        AKA_STORE(&pressure->full_at, watch->occupied);
        AKA_STORE(&pressure->full_us, now_us);
    }
    else if (stood_us < PROOF_WHEN_FULL_US ||
             !is_known_full(pressure, load, now_us)) {
        return 0;
    }
    aka_pressure_note_shortage(pressure, now_us);
    return load->waiting - coming;
}

void aka_pressure_reclaimed(struct aka_pressure *pressure, uint32_t count,
                            aka_us now_us)
{
    AKA_STORE(&pressure->reclaimed_until, AKA_LOAD(&pressure->served) +
                                              on_their_way(pressure, now_us) +
                                              count);
    AKA_STORE(&pressure->reclaimed_us, now_us);
}

bool aka_pressure_announces(struct aka_pressure *pressure)
{
    uint32_t share_ppm = AKA_LOAD(&pressure->announce_ppm);

    /* Spaced evenly: a run of closes would put its clients all in the queue
     * at once. */
    return share_ppm > 0 &&
           AKA_ADD(&pressure->dither_ppm, share_ppm) % AKA_PPM < share_ppm;
}

bool aka_pressure_is_short(const struct aka_pressure *pressure, aka_us now_us)
{
    return aka_since(AKA_LOAD(&pressure->short_us), now_us) < SHORT_US;
}

uint32_t aka_protected_limit(uint32_t capacity)
{
    return (uint32_t)aka_max(capacity - aka_max(capacity / 16, 1), 0);
}

uint32_t aka_event_excess(uint32_t connections, uint32_t threads,
                          uint32_t busy_threads, uint32_t factor)
{
    /* The MPM's own limit, were a few more threads to become busy. */
    int64_t margin = aka_max(threads / 8, 2);
    int64_t idle = aka_max((int64_t)threads - busy_threads - margin, 0);

    return (uint32_t)aka_max((int64_t)connections - threads - idle * factor, 0);
}
