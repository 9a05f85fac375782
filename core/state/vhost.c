/* SPDX-License-Identifier: Apache-2.0 */
#include "state/vhost.h"

#include <string.h>

#include "aka/digest.h"

#define UNPLACED UINT32_MAX

static uint64_t identity_of(const char *name)
{
    return aka_digest(AKA_DIGEST_START, name, strlen(name)) | 1;
}

static uint64_t digest_of(const struct aka_knee_params *knee)
{
    const double values[] = {knee->window, (double)knee->bin_us, knee->target,
                             knee->alpha, (double)knee->start_us};

    return aka_digest(AKA_DIGEST_START, values, sizeof values);
}

/* What it has learned is kept, except that `knee` starts over when its
 * parameters have changed. */
static void configure(const struct aka_state *state,
                      const struct aka_vhost_entry *entry)
{
    const struct aka_settings *settings = entry->settings;
    struct aka_vhost *vhost = &state->vhosts[*entry->index];
    size_t length = strnlen(entry->name, sizeof vhost->name - 1);
    uint64_t digest;

    memcpy(vhost->name, entry->name, length);
    vhost->name[length] = '\0';
    AKA_STORE(&vhost->identity, identity_of(entry->name));
    AKA_STORE(&vhost->learns_apart, settings != NULL);
    if (!settings) {
        return;
    }
    digest = digest_of(&settings->knee);
    AKA_STORE(&vhost->mode, settings->mode);
    AKA_STORE(&vhost->policy, settings->policy);
    AKA_STORE(&vhost->floor_us, settings->floor_us);
    AKA_STORE(&vhost->ceiling_us, entry->ceiling_us);
    AKA_STORE(&vhost->max_us, aka_settings_max_us(settings, entry->ceiling_us));
    AKA_STORE(&vhost->start_us, settings->knee.start_us);
    if (settings->policy == AKA_POLICY_KNEE
        && atomic_exchange(&vhost->knee_digest, digest) != digest
        && aka_vhost_is_used(state, *entry->index)) {
        aka_knee_reset(&state->learned[*entry->index].knee);
    }
}

/* `taken` is private, since what the state says of itself may be untrue. The
 * search starts at `from`, where it mostly ends too: a configuration of
 * thousands of virtual hosts keeps their order. */
static uint32_t take(const struct aka_state *state, bool *taken, uint32_t from,
                     const uint64_t *identity)
{
    for (uint32_t n = 0; n < state->shape.vhosts; n++) {
        uint32_t i = (from + n) % state->shape.vhosts;

        if (!taken[i]
            && (!identity
                || AKA_LOAD(&state->vhosts[i].identity) == *identity)) {
            taken[i] = true;
            return i;
        }
    }
    return UNPLACED;
}

static uint32_t take_fresh(const struct aka_state *state, bool *taken,
                           uint32_t from)
{
    uint32_t index = take(state, taken, from, NULL);

    if (aka_vhost_is_used(state, index)) {
        memset(&state->learned[index], 0, sizeof *state->learned);
    }
    memset(&state->vhosts[index], 0, sizeof *state->vhosts);
    return index;
}

void aka_state_place_vhosts(const struct aka_state *state,
                            const struct aka_vhost_entry *entries,
                            uint32_t count, bool *taken)
{
    bool is_new = AKA_LOAD(&state->vhosts->identity) == 0;

    taken[0] = true;
    *entries[0].index = 0;

    /* All old places are claimed before any is given to a new name. */
    for (uint32_t i = 1; i < count; i++) {
        uint64_t identity = identity_of(entries[i].name);

        *entries[i].index =
            is_new ? UNPLACED : take(state, taken, i, &identity);
    }
    for (uint32_t i = 0; i < count; i++) {
        if (*entries[i].index == UNPLACED) {
            *entries[i].index = take_fresh(state, taken, i);
        }
        configure(state, &entries[i]);
    }
    for (uint32_t i = 0; i < state->shape.vhosts; i++) {
        AKA_STORE(&state->vhosts[i].in_use, taken[i]);
    }
}

void aka_state_add_usage(const struct aka_state *state, uint32_t vhost,
                         enum aka_usage_counter usage, uint64_t amount)
{
    AKA_ADD(&state->vhosts[vhost].usage[usage], amount);
}

void aka_state_copy_vhosts(const struct aka_state *to,
                           const struct aka_state *from)
{
    for (uint32_t i = 0; i < from->shape.vhosts; i++) {
        memcpy(&to->vhosts[i], &from->vhosts[i], sizeof *to->vhosts);
        if (aka_vhost_is_used(from, i)) {
            memcpy(&to->learned[i], &from->learned[i], sizeof *to->learned);
        }
    }
}

aka_us aka_state_ceiling_us(const struct aka_state *state)
{
    return aka_load_duration(&state->vhosts->ceiling_us);
}

void aka_state_set_ceiling(const struct aka_state *state, aka_us ceiling_us)
{
    if (AKA_LOAD(&state->vhosts->ceiling_us) != ceiling_us) {
        AKA_STORE(&state->vhosts->ceiling_us, ceiling_us);
    }
}

static const struct aka_learned *learned_by(const struct aka_state *state,
                                            uint32_t vhost)
{
    static const struct aka_learned nothing;

    return aka_vhost_is_used(state, vhost) ? &state->learned[vhost] : &nothing;
}

aka_us aka_vhost_timeout_us(const struct aka_state *state, uint32_t vhost,
                            const struct aka_settings *settings,
                            aka_us ceiling_us)
{
    const struct aka_learned *learned = learned_by(state, vhost);

    return settings->policy == AKA_POLICY_KNEE
               ? aka_knee_timeout_us(&learned->knee, &settings->knee,
                                     settings->floor_us, ceiling_us)
               : aka_auto_timeout_us(&learned->waits, settings->floor_us,
                                     ceiling_us);
}

aka_us aka_vhost_reported_us(const struct aka_state *state, uint32_t vhost)
{
    const struct aka_vhost *shared = &state->vhosts[vhost];
    aka_us ceiling_us = aka_load_duration(&shared->ceiling_us);
    const struct aka_settings settings = {
        .policy = AKA_LOAD(&shared->policy) == AKA_POLICY_KNEE
                      ? AKA_POLICY_KNEE
                      : AKA_POLICY_AUTO,
        .floor_us = aka_load_duration(&shared->floor_us),
        .knee.start_us = aka_load_duration(&shared->start_us),
    };

    return AKA_LOAD(&shared->mode) == AKA_MODE_OFF
               ? ceiling_us
               : aka_vhost_timeout_us(state, vhost, &settings, ceiling_us);
}

const struct aka_auto *aka_vhost_pauses(const struct aka_state *state,
                                        uint32_t vhost)
{
    return &learned_by(state, vhost)->pauses;
}

void aka_vhost_note_spare(const struct aka_state *state, uint32_t vhost,
                          aka_us spare_us)
{
    _Atomic aka_us *noted_us = &state->learned[vhost].spare_us;

    if (aka_vhost_is_used(state, vhost) && AKA_LOAD(noted_us) != spare_us + 1) {
        AKA_STORE(noted_us, spare_us + 1);
    }
}

aka_us aka_vhost_reported_promise_us(const struct aka_state *state,
                                     uint32_t vhost)
{
    const struct aka_learned *learned = learned_by(state, vhost);
    aka_us least_us = aka_load_duration(&state->vhosts[vhost].ceiling_us);
    aka_us most_us =
        aka_max(aka_load_duration(&state->vhosts[vhost].max_us), least_us);
    aka_us noted_us = aka_load_duration(&learned->spare_us);

    return aka_pause_promise_us(
        &learned->pauses,
        aka_pause_timeout_us(&learned->pauses, least_us, most_us), least_us,
        noted_us > 0 ? noted_us - 1 : most_us);
}

void aka_vhost_record(const struct aka_state *state, uint32_t vhost,
                      const struct aka_settings *settings,
                      enum aka_outcome outcome, aka_us waited_us,
                      aka_us earlier_us, aka_us now_us)
{
    struct aka_learned *learned = &state->learned[vhost];
    aka_us ceiling_us = aka_load_duration(&state->vhosts[vhost].ceiling_us);

    if (settings->policy == AKA_POLICY_AUTO) {
        aka_auto_record(&learned->waits, outcome, waited_us, earlier_us,
                        settings->floor_us, ceiling_us, now_us);
    }
    else if (outcome != AKA_ABANDONED) {
        aka_knee_record(&learned->knee, &settings->knee,
                        outcome == AKA_REUSED ? waited_us : AKA_NEVER,
                        settings->floor_us, ceiling_us);
    }
}
