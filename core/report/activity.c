/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/activity.h"

/* As long a wait as makes the server log its warning. */
#define SATURATED_US AKA_SECOND

static enum aka_activity activity_of_auto(const struct aka_snapshot *snapshot)
{
    const struct aka_workers *workers = &snapshot->workers;

    if (workers->held > 0) {
        return AKA_ACTIVITY_SHARING;
    }
    /* The shim cannot add a header, whatever share the group asks for. */
    if (workers->announce_ppm > 0 && snapshot->variant == AKA_VARIANT_MODULE) {
        return AKA_ACTIVITY_ANNOUNCING;
    }
    if (!workers->is_short) {
        return AKA_ACTIVITY_RESTING;
    }
    return snapshot->sharing == AKA_SHARING_ON ? AKA_ACTIVITY_SHARING
                                               : AKA_ACTIVITY_RECLAIMING;
}

static bool is_saturated(const struct aka_workers *workers)
{
    return workers->is_stalled
           || (workers->is_short && workers->delay_us >= SATURATED_US
               && workers->in_state[AKA_WORKER_IDLE] == 0);
}

enum aka_activity aka_activity_of(const struct aka_snapshot *snapshot,
                                  const struct aka_vhost_report *vhost)
{
    if (snapshot->stateless || snapshot->inactive != AKA_ACTIVE) {
        return AKA_ACTIVITY_INACTIVE;
    }
    if (vhost->mode == AKA_MODE_OFF) {
        return AKA_ACTIVITY_OFF;
    }
    if (vhost->mode == AKA_MODE_ON && is_saturated(&snapshot->workers)) {
        return AKA_ACTIVITY_SATURATED;
    }
    if (vhost->counters[AKA_COUNT_REQUESTS] == 0) {
        return AKA_ACTIVITY_READY;
    }
    if (vhost->ceiling_us == 0) {
        return AKA_ACTIVITY_OFF;
    }
    if (vhost->mode == AKA_MODE_OBSERVE) {
        return AKA_ACTIVITY_OBSERVING;
    }
    return vhost->policy == AKA_POLICY_KNEE ? AKA_ACTIVITY_EXPIRING
                                            : activity_of_auto(snapshot);
}

const char *aka_activity_name(enum aka_activity activity)
{
    static const char *const names[] = {
        [AKA_ACTIVITY_INACTIVE] = "inactive",
        [AKA_ACTIVITY_OFF] = "off",
        [AKA_ACTIVITY_READY] = "ready",
        [AKA_ACTIVITY_OBSERVING] = "observing",
        [AKA_ACTIVITY_EXPIRING] = "expiring",
        [AKA_ACTIVITY_RESTING] = "resting",
        [AKA_ACTIVITY_SHARING] = "sharing",
        [AKA_ACTIVITY_RECLAIMING] = "reclaiming",
        [AKA_ACTIVITY_ANNOUNCING] = "announcing",
        [AKA_ACTIVITY_SATURATED] = "saturated",
    };

    return names[activity];
}

static const char *why_inactive(const struct aka_snapshot *snapshot)
{
    switch (snapshot->inactive) {
    case AKA_INACTIVE_SETTINGS:
        return "an AKA_ variable has a bad value, which was named on the "
               "server's standard error when it started";
    case AKA_INACTIVE_EVENT_MPM:
        return "it cannot work under httpd's event MPM; load "
               "mod_adaptive_keepalive instead";
    case AKA_INACTIVE_EVENT_LOOP:
        return "this server runs an event loop, where an idle connection "
               "holds no worker";
    case AKA_INACTIVE_MODULE:
        return "mod_adaptive_keepalive is loaded too, and does the work";
    case AKA_INACTIVE_UNLOADED:
        return "httpd has restarted without it";
    case AKA_INACTIVE_FORKS:
        return "mpm_itk serves each connection in a new process, which it "
               "cannot follow; load mod_adaptive_keepalive instead";
    case AKA_INACTIVE_NO_WAIT:
        return "it has not recognised a keep-alive wait in this server yet";
    default:
        return snapshot->variant == AKA_VARIANT_MODULE
                   ? "it could not set up its shared memory; see the error log"
                   : "this program is not httpd and AKA_SERVER=http1 is not "
                     "set, or else shared memory was refused";
    }
}

static struct aka_sentence
explain_observing(const struct aka_snapshot *snapshot,
                  const struct aka_vhost_report *vhost)
{
    uint64_t reconnects = vhost->counters[AKA_COUNT_WOULD_RECONNECT];

    return aka_sentence(
        "Only observing%s: idle connections have %s for %s in all, and "
        "closing them after %s%s would have made %s of requests (%s) "
        "reconnect.",
        snapshot->workers.is_short ? ", while newcomers wait" : "",
        snapshot->model == AKA_MODEL_EVENT ? "stayed open" : "held workers",
        aka_duration(vhost->counters[AKA_COUNT_IDLE_US]).text,
        aka_duration((uint64_t)vhost->timeout_us).text,
        vhost->policy == AKA_POLICY_AUTO ? " when workers ran short" : "",
        aka_percent(reconnects, vhost->counters[AKA_COUNT_REQUESTS]).text,
        aka_grouped(reconnects).text);
}

static const char *why_resting(const struct aka_workers *workers)
{
    if (workers->capacity == 0) {
        return "No newcomer has been seen waiting";
    }
    return workers->occupied < workers->capacity
               ? "There are workers to spare"
               : "Every worker is taken, but no newcomer has been seen waiting";
}

static struct aka_sentence explain_acting(const struct aka_snapshot *snapshot,
                                          const struct aka_vhost_report *vhost,
                                          enum aka_activity activity)
{
    struct aka_figure timeout = aka_duration((uint64_t)vhost->timeout_us);
    struct aka_figure ceiling = aka_duration((uint64_t)vhost->ceiling_us);
    const char *kind = vhost->learned ? "the learned" : "a cautious";

    switch (activity) {
    case AKA_ACTIVITY_EXPIRING:
        return vhost->learned
                   ? aka_sentence(
                       "Idle connections are closed after %s instead of %s, "
                       "since the knee policy applies its timeout at any "
                       "load.",
                       timeout.text, ceiling.text)
                   : aka_sentence(
                       "Idle connections keep the full %s, since the knee "
                       "policy has found no shorter timeout yet.",
                       ceiling.text);
    case AKA_ACTIVITY_SHARING:
        return aka_sentence(
            "Workers %s short, so children share: each keeps several "
            "browsers' connections, and serves whichever sends a request.",
            snapshot->workers.is_short ? "are" : "have been");
    case AKA_ACTIVITY_RECLAIMING:
        return aka_sentence(
            "Workers are short, so connections idle for longer than %s "
            "%s are closed as newcomers need their place%s.",
            kind, timeout.text,
            snapshot->workers.crowded && snapshot->variant == AKA_VARIANT_MODULE
                ? ", and protected clients get Connection: close"
                : "");
    case AKA_ACTIVITY_ANNOUNCING:
        return aka_sentence(
            "Closing connections idle for longer than %s %s frees too "
            "few workers, so %s of responses also say Connection: "
            "close.",
            kind, timeout.text,
            aka_percent(snapshot->workers.announce_ppm, AKA_PPM).text);
    default:
        if (snapshot->sharing == AKA_SHARING_ON) {
            return aka_sentence(
                "%s, so idle connections keep a worker each for "
                "the full %s; in a shortage, browsers' would share workers.",
                why_resting(&snapshot->workers), ceiling.text);
        }
        return aka_sentence(
            "%s, so idle connections keep the "
            "full %s; in a shortage they could be closed after %s %s.",
            why_resting(&snapshot->workers), ceiling.text, kind, timeout.text);
    }
}

static struct aka_sentence
explain_saturated(const struct aka_snapshot *snapshot)
{
    const struct aka_workers *workers = &snapshot->workers;

    if (workers->is_stalled) {
        return aka_sentence(
            "Newcomers wait, %s of them, and no worker can be freed.",
            aka_grouped(workers->waiting).text);
    }
    return aka_sentence(
        "Newcomers wait %s, and no idle connection is left to close.",
        aka_duration((uint64_t)workers->delay_us).text);
}

struct aka_sentence aka_explain(const struct aka_snapshot *snapshot,
                                const struct aka_vhost_report *vhost)
{
    enum aka_activity activity = aka_activity_of(snapshot, vhost);

    switch (activity) {
    case AKA_ACTIVITY_INACTIVE:
        return aka_sentence("The %s is inactive, because %s.",
                            aka_variant_name(snapshot->variant),
                            why_inactive(snapshot));
    case AKA_ACTIVITY_OFF:
        return aka_sentence(
            "%s is off, so connections are left as the server has them.",
            vhost->mode == AKA_MODE_OFF ? "Adaptation" : "Keep-alive itself");
    case AKA_ACTIVITY_READY:
        return aka_sentence(
            "No request has been answered yet, so there is nothing to "
            "learn from.");
    case AKA_ACTIVITY_OBSERVING:
        return explain_observing(snapshot, vhost);
    case AKA_ACTIVITY_SATURATED:
        return explain_saturated(snapshot);
    default:
        return explain_acting(snapshot, vhost, activity);
    }
}

struct aka_sentence aka_remark(const struct aka_snapshot *snapshot,
                               const struct aka_vhost_report *vhost)
{
    uint64_t opaque = vhost->counters[AKA_COUNT_OPAQUE];

    if (!aka_vhost_is_active(snapshot, vhost) || opaque == 0) {
        return (struct aka_sentence){""};
    }
    return aka_sentence(
        "The shim cannot read the requests on TLS connections (%s so far), "
        "since they do not pass through OpenSSL's shared library, so %s.",
        aka_grouped(opaque).text,
        vhost->policy == AKA_POLICY_AUTO
            ? "it protects them all"
            : "it cannot tell browsers from other clients");
}

const char *aka_sharing_name(const struct aka_snapshot *snapshot)
{
    if (snapshot->sharing == AKA_SHARING_NOT_PREFORK
        || snapshot->sharing == AKA_SHARING_CHANGES_USER) {
        return "impossible";
    }
    return snapshot->sharing == AKA_SHARING_ON
                   && snapshot->inactive == AKA_ACTIVE
               ? "on"
               : "off";
}

const char *aka_sharing_reason(const struct aka_snapshot *snapshot)
{
    if (snapshot->variant == AKA_VARIANT_SHIM) {
        return "The shim cannot share workers; only the module can, on "
               "prefork.";
    }
    if (snapshot->stateless || snapshot->inactive != AKA_ACTIVE) {
        return "Children do not share, since the module is inactive.";
    }
    switch (snapshot->sharing) {
    case AKA_SHARING_NOT_PREFORK:
        return "Only the children of the prefork MPM share.";
    case AKA_SHARING_CHANGES_USER:
        return "Children cannot share, since mpm_itk or mod_ruid2 changes "
               "their user; they reclaim connections instead.";
    case AKA_SHARING_OFF:
        return "Children do not share, since AdaptiveKeepAliveShare is Off or "
               "httpd runs as one process.";
    case AKA_SHARING_NOT_AUTO:
        return "Children would share in a shortage if AdaptiveKeepAlive were "
               "On, with the auto policy.";
    default:
        return "Children share while none is free or memory is short.";
    }
}
