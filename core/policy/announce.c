/* SPDX-License-Identifier: Apache-2.0 */
#include "policy/announce.h"

#include "learn/ewma.h"

static void add_to_mean(_Atomic aka_us *mean_us, aka_us sample_us)
{
    AKA_STORE(mean_us,
              aka_ewma(aka_load_duration(mean_us), sample_us, AKA_COST_ALPHA));
}

void aka_announce_note_setup(struct aka_pressure *pressure, aka_us setup_us,
                             aka_us now_us)
{
    if (aka_pressure_is_short(pressure, now_us)) {
        add_to_mean(&pressure->setup_us, setup_us);
    }
}

/* A client that sends requests nonstop can still leave a connection idle for
 * this long, while it makes handshakes on its other connections. */
static aka_us busy_us(const struct aka_pressure *pressure)
{
    return AKA_BUSY_SETUPS * aka_load_duration(&pressure->setup_us);
}

void aka_announce_note_idle(struct aka_pressure *pressure, aka_us idle_us,
                            aka_us now_us)
{
    if (idle_us >= AKA_CAUTIOUS_US) {
        AKA_STORE(&pressure->paused_us, now_us);
    }
    if (aka_pressure_is_short(pressure, now_us)) {
        add_to_mean(&pressure->idle_us, idle_us);
    }
}

/* Closing does not help in three cases: when a handshake takes longer than the
 * idle wait that it saves, when most workers are running requests anyway, and
 * when httpd could still fork, since it forks only while it lacks workers. */
static bool closing_pays(const struct aka_pressure *pressure,
                         const struct aka_load *load)
{
    return aka_load_duration(&pressure->setup_us)
               <= aka_load_duration(&pressure->idle_us)
           && !AKA_LOAD(&pressure->is_flooded)
           && (load->waiting == 0
               || (int64_t)load->capacity - load->occupied
                      <= 2 * aka_few_of(load));
}

/* An integral controller. The share of responses that close rises while more
 * than a few clients wait, and falls while fewer do. */
void aka_announce_steer(struct aka_pressure *pressure,
                        const struct aka_load *load, aka_us elapsed_us,
                        aka_us now_us)
{
    int64_t few = aka_few_of(load);
    int64_t spare = (int64_t)load->capacity - load->occupied + load->reclaimable
                    - load->waiting;
    int64_t excess = aka_min(load->waiting - few, load->capacity);
    int64_t share_ppm = AKA_LOAD(&pressure->announce_ppm);

    AKA_STORE(&pressure->is_flooded, load->serving > load->capacity / 2);
    AKA_STORE(
        &pressure->lacks_room,
        spare < few && aka_pressure_is_short(pressure, now_us)
            && aka_since(AKA_LOAD(&pressure->paused_us), now_us) < AKA_RECENT_US
            && aka_load_duration(&pressure->idle_us) >= busy_us(pressure));
    if (!closing_pays(pressure, load) || spare > load->capacity / 2) {
        excess = -(int64_t)load->capacity;
    }
    share_ppm += (int64_t)(AKA_ANNOUNCE_GAIN * (double)excess / (double)few
                           * (double)elapsed_us * AKA_PPM / AKA_SECOND);
    AKA_STORE(&pressure->announce_ppm,
              (uint32_t)aka_clamp(share_ppm, 0, AKA_ANNOUNCE_MAX_PPM));
}

/* Its waits are too brief to be worth what a new connection would take. */
static bool is_in_burst(const struct aka_pressure *pressure,
                        const struct aka_candidate *candidate)
{
    aka_us brief_us = aka_max(AKA_BRIEF_US, candidate->setup_us / 2);

    if (candidate->waits >= AKA_NONSTOP_WAITS) {
        brief_us = aka_max(brief_us, busy_us(pressure));
    }
    return candidate->waited_us < candidate->waits * brief_us;
}

/* A client in a burst never idles, so while others wait long it gets a time
 * slice. Within the length of one slice, at most as many end as there are
 * clients waiting. */
static bool slice_is_over(struct aka_pressure *pressure,
                          const struct aka_candidate *candidate, aka_us now_us)
{
    aka_us slice_us =
        AKA_LOAD(&pressure->is_flooded) ? AKA_FLOOD_SLICE_US : AKA_SLICE_US;

    return AKA_LOAD(&pressure->delay_us) > AKA_SLICE_US / 2
           && candidate->kept_us > slice_us
           && aka_elect(&pressure->sliced_us,
                        AKA_SLICE_US / aka_max(AKA_LOAD(&pressure->waiting), 1),
                        now_us);
}

bool aka_announce_is_due(struct aka_pressure *pressure,
                         const struct aka_candidate *candidate, aka_us now_us)
{
    uint32_t share_ppm = AKA_LOAD(&pressure->announce_ppm);

    if (is_in_burst(pressure, candidate)) {
        return slice_is_over(pressure, candidate, now_us);
    }
    /* Spaced evenly: a run of closes would put its clients all in the queue
     * at once. */
    return share_ppm > 0
           && AKA_ADD(&pressure->dither_ppm, share_ppm) % AKA_PPM < share_ppm;
}

static bool is_for_balancer(const struct aka_candidate *candidate)
{
    return candidate->ceiling_us > AKA_BALANCER_CEILING_US;
}

/* A nonstop client needs no quota, since any of its responses can announce a
 * close. */
enum aka_quota aka_announce_quota(const struct aka_pressure *pressure,
                                  const struct aka_candidate *candidate)
{
    if (!is_in_burst(pressure, candidate)) {
        return AKA_QUOTA_PAUSING;
    }
    return candidate->waits < AKA_NONSTOP_WAITS || is_for_balancer(candidate)
               ? AKA_QUOTA_BURST
               : AKA_QUOTA_NONE;
}

/* Protected connections may keep all but a few workers, or half of them behind
 * a balancer. While room is lacking, only a few may be of the pausing kind.
 * Those few let a new client show whether it pauses, and let a visitor in a
 * flood finish a page. */
bool aka_announce_fits_quota(const struct aka_pressure *pressure,
                             const struct aka_load *load,
                             const struct aka_candidate *candidate)
{
    int64_t few = aka_few_of(load);
    int64_t limit =
        is_for_balancer(candidate) ? load->capacity / 2 : load->capacity - few;

    return load->protected <= limit
           && (load->pausing <= few || is_in_burst(pressure, candidate)
               || !AKA_LOAD(&pressure->lacks_room));
}
