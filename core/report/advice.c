/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/advice.h"

#include <ctype.h>
#include <string.h>

/* A shortage that was seen this lately is still going on. */
#define ONGOING_US (2 * AKA_SECOND)

const char *aka_verdict_name(enum aka_verdict verdict)
{
    static const char *const names[] = {
        [AKA_VERDICT_UNKNOWN] = "unknown",
        [AKA_VERDICT_ENOUGH] = "enough",
        [AKA_VERDICT_COPING] = "coping",
        [AKA_VERDICT_TURN_ON] = "turn_on",
        [AKA_VERDICT_USE_EVENT] = "use_event",
        [AKA_VERDICT_LOWER_TIMEOUT] = "lower_timeout",
        [AKA_VERDICT_MORE_WORKERS] = "more_workers",
        [AKA_VERDICT_FASTER_REQUESTS] = "faster_requests",
        [AKA_VERDICT_MORE_MEMORY] = "more_memory",
        [AKA_VERDICT_MORE_CPU] = "more_cpu",
        [AKA_VERDICT_MORE_SPARES] = "more_spares",
    };

    return names[verdict];
}

const char *aka_budget_name(const struct aka_snapshot *snapshot)
{
    switch (snapshot->memory.status) {
    case AKA_MEMORY_ON:
        return "on";
    case AKA_MEMORY_OFF:
        return "off";
    default:
        return "impossible";
    }
}

const char *aka_budget_reason(const struct aka_snapshot *snapshot)
{
    static const char *const reasons[AKA_MEMORY_STATUSES] = {
        [AKA_MEMORY_NOT_PREFORK] = "The memory budget does not apply: it needs "
                                   "the module and prefork.",
        [AKA_MEMORY_CHANGES_USER] =
            "The memory budget does not apply under mpm_itk.",
        [AKA_MEMORY_OFF] = "The memory budget is off.",
        [AKA_MEMORY_UNREADABLE] =
            "The memory budget does not apply, since a file that it needs "
            "cannot be read; see the error log.",
        [AKA_MEMORY_NO_GATEWAY] =
            "The memory budget does not apply: it needs the gateway.",
        [AKA_MEMORY_ON] = "Requests that do not fit in the memory budget wait.",
    };

    return reasons[snapshot->memory.status];
}

uint64_t aka_child_peak_bytes(const struct aka_snapshot *snapshot)
{
    return snapshot->memory.budget_bytes > 0
               ? aka_day_peak(snapshot, AKA_PEAK_CHILD_KB) * UINT64_C(1024)
               : 0;
}

uint32_t aka_workers_that_fit(const struct aka_snapshot *snapshot)
{
    uint64_t child_bytes = aka_child_peak_bytes(snapshot);

    return child_bytes > 0 ? (uint32_t)aka_clamp(
               (int64_t)(snapshot->memory.budget_bytes / child_bytes), 1,
               AKA_REPORT_WORKERS_MAX)
                           : 0;
}

static struct aka_sentence
describe_shortage(const struct aka_snapshot *snapshot,
                  const struct aka_shortage *shortage)
{
    aka_us ago_us = aka_shortage_ago_us(snapshot, shortage);
    aka_us length_us = shortage->ended_us - shortage->began_us;
    struct aka_sentence when = {"Just now"};
    struct aka_sentence length = {""};
    struct aka_sentence wait = {"workers were short"};

    if (ago_us >= ONGOING_US) {
        when = aka_sentence("%s ago", aka_duration((uint64_t)ago_us).text);
    }
    if (length_us >= AKA_SECOND) {
        length =
            aka_sentence(", for %s", aka_duration((uint64_t)length_us).text);
    }
    if (shortage->delay_us >= AKA_MS) {
        wait = aka_sentence(shortage->stalled ? "newcomers waited %s or more"
                                              : "newcomers waited up to %s",
                            aka_duration((uint64_t)shortage->delay_us).text);
    }
    return aka_sentence("%s%s, %s because %s.", when.text, length.text,
                        wait.text,
                        aka_bottleneck_cause(aka_bottleneck_of(shortage)));
}

/* Its mode is the one that counts. NULL if none is watched. */
static const struct aka_vhost_report *
busiest_of(const struct aka_snapshot *snapshot)
{
    const struct aka_vhost_report *busiest = NULL;

    for (uint32_t i = 0; i < snapshot->vhost_count; i++) {
        const struct aka_vhost_report *each = &snapshot->vhosts[i];

        if (aka_vhost_is_active(snapshot, each)
            && (!busiest
                || each->counters[AKA_COUNT_REQUESTS]
                       > busiest->counters[AKA_COUNT_REQUESTS])) {
            busiest = each;
        }
    }
    return busiest;
}

static struct aka_advice advise(enum aka_verdict verdict,
                                struct aka_sentence remedy)
{
    return (struct aka_advice){.verdict = verdict, .remedy = remedy};
}

/* The shim cannot ask a protected client to close. */
static bool would_free_workers(const struct aka_snapshot *snapshot,
                               const struct aka_vhost_report *vhost)
{
    const uint64_t *counters = vhost->counters;
    bool can_announce = snapshot->variant == AKA_VARIANT_MODULE
                        && vhost->policy == AKA_POLICY_AUTO;
    uint64_t kept = counters[AKA_COUNT_LEFT_ALONE]
                    + (can_announce ? 0 : counters[AKA_COUNT_PROTECTED]);

    return kept <= counters[AKA_COUNT_CONNECTIONS] / 2;
}

static struct aka_advice advise_on_idle(const struct aka_snapshot *snapshot,
                                        const struct aka_vhost_report *vhost)
{
    if (vhost->mode == AKA_MODE_OBSERVE
        && would_free_workers(snapshot, vhost)) {
        return advise(AKA_VERDICT_TURN_ON,
                      aka_sentence("Turning it on would help: set %s.",
                                   snapshot->variant == AKA_VARIANT_SHIM
                                       ? "AKA_MODE=On"
                                       : "AdaptiveKeepAlive On"));
    }
    if (snapshot->model == AKA_MODEL_EVENT) {
        return advise(
            AKA_VERDICT_LOWER_TIMEOUT,
            aka_sentence(
                "They could not be closed in time. Lower KeepAliveTimeout, "
                "or raise AsyncRequestWorkerFactor."));
    }
    return advise(
        AKA_VERDICT_LOWER_TIMEOUT,
        aka_sentence(
            "They are protected, or could not be closed in time. Lower "
            "the keep-alive timeout, and for silent ones, the time allowed for "
            "a "
            "request's head."));
}

static struct aka_advice advise_on_memory(const struct aka_snapshot *snapshot)
{
    return advise(
        AKA_VERDICT_MORE_MEMORY,
        aka_sentence(
            "More workers would not fit: a child took up to %s of a budget of "
            "%s. "
            "Add memory, raise AdaptiveKeepAliveMemory, or make requests "
            "smaller or faster.",
            aka_size(aka_child_peak_bytes(snapshot)).text,
            aka_size(snapshot->memory.budget_bytes).text));
}

/* Enough for the longest queue. But a queue goes on growing for as long as the
 * workers are even a little too few, so at most twice as many. */
static struct aka_figure workers_to_try(const struct aka_snapshot *snapshot)
{
    int64_t capacity = snapshot->workers.capacity;
    int64_t wanted =
        capacity + aka_clamp(snapshot->telling_shortage.waiting, 1, capacity);
    uint32_t fit = aka_workers_that_fit(snapshot);

    return aka_decimal((uint64_t)(fit > 0 ? aka_min(wanted, fit) : wanted), 1);
}

static struct aka_advice advise_on_requests(const struct aka_snapshot *snapshot)
{
    const struct aka_cpu_use *cpu = &snapshot->telling_shortage.cpu;
    uint32_t fit = aka_workers_that_fit(snapshot);

    if (fit > 0 && fit <= snapshot->workers.capacity) {
        return advise_on_memory(snapshot);
    }
    /* A script or a backend on this machine may be what is using them. */
    if (aka_cpu_is_used_up(cpu)) {
        return advise(AKA_VERDICT_FASTER_REQUESTS,
                      aka_sentence("The machine's CPUs were %s busy, so more "
                                   "workers would help only if "
                                   "requests wait for something elsewhere. "
                                   "Find what makes them slow.",
                                   aka_percent((uint64_t)cpu->busy_us,
                                               (uint64_t)cpu->machine_us)
                                       .text));
    }
    if (cpu->worker_us == 0 || cpu->machine_us == 0
        || snapshot->workers.capacity == 0) {
        return advise(AKA_VERDICT_FASTER_REQUESTS,
                      aka_sentence("Find what makes them slow. More workers "
                                   "would help only with CPU "
                                   "%sto spare, which has not been measured.",
                                   fit > 0 ? "" : "and memory "));
    }
    return advise(
        AKA_VERDICT_MORE_WORKERS,
        aka_sentence(
            "There was CPU to spare, so more workers would help, unless what "
            "the requests "
            "wait for is at its own limit. Raise MaxRequestWorkers to %s%s.",
            workers_to_try(snapshot).text,
            fit > 0 ? ", which fits in memory"
                    : " if memory allows, which is not measured here"));
}

static struct aka_advice advise_on_cause(const struct aka_snapshot *snapshot,
                                         const struct aka_vhost_report *vhost)
{
    const struct aka_cpu_use *cpu = &snapshot->telling_shortage.cpu;

    switch (aka_bottleneck_of(&snapshot->telling_shortage)) {
    case AKA_BOTTLENECK_IDLE:
        return advise_on_idle(snapshot, vhost);
    case AKA_BOTTLENECK_HTTP2:
        return advise(AKA_VERDICT_USE_EVENT,
                      aka_sentence("They are never closed early. Move to the "
                                   "event MPM, where they hold no worker."));
    case AKA_BOTTLENECK_MEMORY:
        return advise_on_memory(snapshot);
    case AKA_BOTTLENECK_STARTING:
        return advise(AKA_VERDICT_MORE_SPARES,
                      aka_sentence("MaxRequestWorkers was not the limit. Keep "
                                   "more workers ready, with "
                                   "MinSpareServers or MinSpareThreads."));
    case AKA_BOTTLENECK_CPU:
        return advise(
            AKA_VERDICT_MORE_CPU,
            aka_sentence(
                "They spent %s of their time waiting for one, so more workers "
                "would not help. Add CPUs, or make requests cheaper.",
                aka_percent((uint64_t)cpu->runnable_us,
                            (uint64_t)cpu->worker_us)
                    .text));
    default:
        return advise_on_requests(snapshot);
    }
}

static struct aka_advice
advise_on_shortage(const struct aka_snapshot *snapshot,
                   const struct aka_vhost_report *vhost)
{
    const struct aka_shortage *shortage = &snapshot->telling_shortage;
    struct aka_advice advice = advise_on_cause(snapshot, vhost);

    if (advice.verdict != AKA_VERDICT_TURN_ON
        && !aka_shortage_is_severe(shortage)) {
        advice = advise(
            AKA_VERDICT_COPING,
            aka_sentence(
                "No wait of %s has been seen, so nothing needs to change.",
                aka_duration(AKA_SEVERE_US).text));
    }
    if (advice.verdict != AKA_VERDICT_TURN_ON
        && vhost->mode == AKA_MODE_OBSERVE) {
        advice.remedy = aka_sentence(
            "%s Turning it on would not help with this.", advice.remedy.text);
    }
    advice.finding = describe_shortage(snapshot, shortage);
    return advice;
}

static struct aka_advice advise_at_ease(const struct aka_snapshot *snapshot,
                                        const struct aka_vhost_report *vhost)
{
    uint32_t fit = aka_workers_that_fit(snapshot);
    struct aka_advice advice = {
        AKA_VERDICT_ENOUGH,
        {"In the last day, no newcomer has had to wait under these settings."},
        {"Nothing needs to change."}};

    if (vhost->mode == AKA_MODE_OBSERVE && fit > 0
        && fit < snapshot->workers.capacity) {
        advice.verdict = AKA_VERDICT_TURN_ON;
        advice.remedy =
            aka_sentence("But only %s of %s children would fit in memory, so "
                         "turning it on would "
                         "help in a surge: set AdaptiveKeepAlive On.",
                         aka_grouped(fit).text,
                         aka_grouped(snapshot->workers.capacity).text);
    }
    else if (vhost->mode == AKA_MODE_OBSERVE) {
        advice.remedy = aka_sentence("Turning it on would %s.",
                                     vhost->policy == AKA_POLICY_AUTO
                                         ? "have changed nothing"
                                         : "not have helped");
    }
    return advice;
}

struct aka_advice aka_advice_of(const struct aka_snapshot *snapshot)
{
    const struct aka_vhost_report *vhost = busiest_of(snapshot);
    const struct aka_memory_report *memory = &snapshot->memory;
    uint64_t peak_bytes = aka_day_peak(snapshot, AKA_PEAK_MEMORY_MB) * AKA_MB;

    if (!vhost) {
        return (struct aka_advice){
            .finding = {
                "It is off or inactive, so there is nothing to go by."}};
    }
    if (vhost->mode == AKA_MODE_OBSERVE && memory->budget_bytes > 0
        && peak_bytes > memory->budget_bytes) {
        return (struct aka_advice){
            AKA_VERDICT_TURN_ON,
            aka_sentence("The children have taken %s, against a budget of %s.",
                         aka_size(peak_bytes).text,
                         aka_size(memory->budget_bytes).text),
            {"Turning it on would help, by keeping them within it: set "
             "AdaptiveKeepAlive On."}};
    }
    if (snapshot->telling_shortage.began_us > 0) {
        return advise_on_shortage(snapshot, vhost);
    }
    if (vhost->counters[AKA_COUNT_REQUESTS] == 0) {
        return (struct aka_advice){
            .finding = {"There has been no request to go by yet."}};
    }
    return advise_at_ease(snapshot, vhost);
}

struct aka_sentence
aka_describe_last_shortage(const struct aka_snapshot *snapshot)
{
    struct aka_sentence text =
        describe_shortage(snapshot, &snapshot->last_shortage);

    if (snapshot->last_shortage.began_us == 0
        || strcmp(text.text, aka_advice_of(snapshot).finding.text) == 0) {
        return (struct aka_sentence){""};
    }
    text.text[0] = (char)tolower((unsigned char)text.text[0]);
    return aka_sentence("The last shortage: %s", text.text);
}
