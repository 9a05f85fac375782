#include "aka/learner.h"

#include <string.h>

#include "aka/digest.h"

static uint64_t digest_of(const struct aka_knee_params *knee)
{
    const double values[] = {knee->window, (double)knee->bin_us, knee->target,
                             knee->alpha, (double)knee->start_us};

    return aka_digest(AKA_DIGEST_START, values, sizeof values);
}

void aka_learner_configure(struct aka_learner *learner, const char *name,
                           const struct aka_settings *settings,
                           aka_us ceiling_us)
{
    size_t length = strnlen(name, sizeof learner->name - 1);
    uint64_t digest = digest_of(&settings->knee);

    memcpy(learner->name, name, length);
    learner->name[length] = '\0';
    AKA_STORE(&learner->mode, settings->mode);
    AKA_STORE(&learner->policy, settings->policy);
    AKA_STORE(&learner->floor_us, settings->floor_us);
    AKA_STORE(&learner->ceiling_us, ceiling_us);
    if (settings->policy == AKA_POLICY_KNEE
        && atomic_exchange(&learner->knee_digest, digest) != digest) {
        aka_knee_reset(&learner->knee, &settings->knee);
    }
    AKA_STORE(&learner->in_use, 1);
}

static aka_us shared_duration_us(const _Atomic aka_us *duration_us)
{
    return aka_clamp(AKA_LOAD(duration_us), 0, AKA_DURATION_MAX);
}

static aka_us timeout_us(const struct aka_learner *learner, uint32_t policy,
                         aka_us floor_us, aka_us ceiling_us)
{
    return policy == AKA_POLICY_KNEE
               ? aka_knee_timeout_us(&learner->knee, floor_us, ceiling_us)
               : aka_reuse_timeout_us(&learner->reuse, floor_us, ceiling_us);
}

aka_us aka_learner_timeout_us(const struct aka_learner *learner,
                              const struct aka_settings *settings,
                              aka_us ceiling_us)
{
    return timeout_us(learner, settings->policy, settings->floor_us,
                      ceiling_us);
}

aka_us aka_learner_reported_us(const struct aka_learner *learner)
{
    aka_us ceiling_us = shared_duration_us(&learner->ceiling_us);

    if (AKA_LOAD(&learner->mode) == AKA_MODE_OFF) {
        return ceiling_us;
    }
    return timeout_us(learner, AKA_LOAD(&learner->policy),
                      shared_duration_us(&learner->floor_us), ceiling_us);
}

void aka_learner_record(struct aka_learner *learner,
                        const struct aka_settings *settings,
                        enum aka_outcome outcome, aka_us waited_us,
                        uint32_t *say_used, aka_us now_us)
{
    aka_us ceiling_us = shared_duration_us(&learner->ceiling_us);

    if (settings->policy == AKA_POLICY_AUTO) {
        aka_reuse_record(&learner->reuse, outcome, waited_us, say_used,
                         settings->floor_us, ceiling_us, now_us);
    }
    else if (outcome != AKA_ABANDONED) {
        aka_knee_record(&learner->knee, &settings->knee,
                        outcome == AKA_REUSED ? waited_us : AKA_NEVER,
                        settings->floor_us, ceiling_us);
    }
}
