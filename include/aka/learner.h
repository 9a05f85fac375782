/* All that is learned and counted for the main server, or for one virtual
 * host that learns apart. */
#ifndef AKA_LEARNER_H
#define AKA_LEARNER_H

#include "aka/counters.h"
#include "aka/reuse.h"
#include "aka/settings.h"

#define AKA_NAME_SIZE 128U
#define AKA_HISTORY_POINTS 150U

/* Shared. The settings here are a copy for reports: each process decides by
 * its own, which differ in old children after a graceful restart. */
struct aka_learner {
    _Alignas(64) _Atomic uint64_t counters[AKA_COUNTERS];
    _Alignas(64) char name[AKA_NAME_SIZE]; /* trust no terminator */
    _Atomic uint32_t in_use;               /* by the current configuration */
    _Atomic uint32_t mode;
    _Atomic uint32_t policy;
    _Atomic aka_us floor_us;
    _Atomic aka_us ceiling_us;
    _Atomic uint64_t identity; /* finds it again after a restart; 0: unused */
    _Atomic uint64_t knee_digest; /* of the parameters it last ran with */
    struct aka_histogram gaps;    /* every gap, never decayed: for reports */
    struct aka_reuse reuse;
    struct aka_knee knee;
    _Atomic uint32_t history_timeout_ms[AKA_HISTORY_POINTS];
};

static inline void aka_count(struct aka_learner *learner,
                             enum aka_counter counter, uint64_t amount)
{
    AKA_ADD(&learner->counters[counter], amount);
}

/* Puts it in use. What it has learned is kept, except that `knee` starts over
 * when its parameters have changed. */
void aka_learner_configure(struct aka_learner *learner, const char *name,
                           const struct aka_settings *settings,
                           aka_us ceiling_us);

/* The timeout for a connection whose stock timeout is `ceiling_us`. */
aka_us aka_learner_timeout_us(const struct aka_learner *learner,
                              const struct aka_settings *settings,
                              aka_us ceiling_us);

/* The timeout by the shared copy of the settings, for reports. */
aka_us aka_learner_reported_us(const struct aka_learner *learner);

/* Teaches the policy in force one wait. See aka_reuse_record(). */
void aka_learner_record(struct aka_learner *learner,
                        const struct aka_settings *settings,
                        enum aka_outcome outcome, aka_us waited_us,
                        uint32_t *say_used, aka_us now_us);

#endif
