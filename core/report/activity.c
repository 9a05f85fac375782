/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/report/activity.h"

#include <string.h>

#define NO_BUDGET "The memory budget does not apply: it "

static enum aka_activity activity_of_auto(const struct aka_snapshot *snapshot)
{
    const struct aka_workers *workers = &snapshot->history.workers;
    const struct aka_gateway_report *gateway = &snapshot->history.gateway;

    if (gateway->gauges.held > 0) {
        return AKA_ACTIVITY_SHARING;
    }
    /* The shim cannot add a header, whatever share the group asks for. */
    if (workers->announce_ppm > 0 && snapshot->variant == AKA_VARIANT_MODULE) {
        return AKA_ACTIVITY_ANNOUNCING;
    }
    return workers->is_short ? AKA_ACTIVITY_RECLAIMING : AKA_ACTIVITY_RESTING;
}

static bool is_saturated(const struct aka_workers *workers)
{
    return workers->is_stalled
           || (workers->is_short && workers->delay_us >= AKA_SEVERE_US
               && workers->in_state[AKA_WORKER_IDLE] == 0);
}

enum aka_activity aka_activity_of(const struct aka_snapshot *snapshot,
                                  const struct aka_vhost_report *vhost)
{
    if (aka_is_inactive(snapshot)) {
        return AKA_ACTIVITY_INACTIVE;
    }
    if (vhost->mode == AKA_MODE_OFF) {
        return AKA_ACTIVITY_OFF;
    }
    if (vhost->mode == AKA_MODE_ON
        && is_saturated(&snapshot->history.workers)) {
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
    uint64_t saved = vhost->counters[AKA_COUNT_WOULD_SAVE];

    if (aka_would_have_gateway(snapshot, vhost)) {
        return aka_sentence(
            "Only observing%s: idle connections have held workers for %s in "
            "all. The gateway would keep them for up to %s with no worker, and "
            "would have saved the handshakes of %s of new connections (%s).",
            snapshot->history.workers.is_short ? ", while newcomers wait" : "",
            aka_duration(vhost->counters[AKA_COUNT_IDLE_US]).text,
            aka_duration((uint64_t)vhost->max_us).text,
            aka_percent(saved, vhost->counters[AKA_COUNT_CONNECTIONS]).text,
            aka_grouped(saved).text);
    }
    return aka_sentence(
        "Only observing%s: idle connections have %s for %s in all, and "
        "closing them after %s%s would have made %s of requests (%s) "
        "reconnect.",
        snapshot->history.workers.is_short ? ", while newcomers wait" : "",
        snapshot->model == AKA_MODEL_EVENT ? "stayed open" : "held workers",
        aka_duration(vhost->counters[AKA_COUNT_IDLE_US]).text,
        aka_duration((uint64_t)vhost->timeout_us).text,
        vhost->policy == AKA_POLICY_AUTO ? " when workers ran short" : "",
        aka_percent(reconnects, vhost->counters[AKA_COUNT_REQUESTS]).text,
        aka_grouped(reconnects).text);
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
    case AKA_ACTIVITY_RECLAIMING:
        return aka_sentence(
            "Workers are short, so connections idle for longer than %s "
            "%s are closed as newcomers need their place.",
            kind, timeout.text);
    case AKA_ACTIVITY_ANNOUNCING:
        return aka_sentence(
            "Closing connections idle for longer than %s %s frees too "
            "few workers, so %s of responses also say Connection: "
            "close.",
            kind, timeout.text,
            aka_percent(snapshot->history.workers.announce_ppm, AKA_PPM).text);
    default:
        if (vhost->gateway_timeout_us > 0) {
            return aka_sentence(
                "Connections wait in the gateway, where each is kept for %s "
                "and takes a worker only for a request.",
                aka_duration((uint64_t)vhost->gateway_timeout_us).text);
        }
        return aka_sentence(
            "No newcomer has been seen waiting, so idle connections keep the "
            "full %s; in a shortage they could be closed after %s %s.",
            ceiling.text, kind, timeout.text);
    }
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
        return aka_sentence(
            "Requests wait, %s of them; the verdict says why.",
            aka_grouped(snapshot->history.workers.waiting).text);
    default:
        return explain_acting(snapshot, vhost, activity);
    }
}

static const struct aka_feature_status gateways[AKA_GATEWAY_STATUSES] = {
    [AKA_GATEWAY_NOT_PREFORK] =
        {"not_prefork", "impossible",
         "There is no gateway: it needs the module and prefork."},
    [AKA_GATEWAY_OFF] =
        {"off", "off",
         "There is no gateway: AdaptiveKeepAliveShare is Off, the module is "
         "unloaded, or httpd runs as one process."},
    [AKA_GATEWAY_NOT_AUTO] = {"not_auto", "off",
                              "There would be a gateway if AdaptiveKeepAlive "
                              "were On, with the auto policy."},
    [AKA_GATEWAY_ALL_DIRECT] =
        {"all_direct", "impossible",
         "There is no gateway, since every connection must go direct."},
    [AKA_GATEWAY_FAILED] =
        {"failed", "impossible",
         "The gateway could not be started; see the error log."},
    [AKA_GATEWAY_ON] = {"on", "on", "The gateway is on."},
};

static const struct aka_feature_status budgets[AKA_MEMORY_STATUSES] = {
    [AKA_MEMORY_NOT_PREFORK] = {.state = "impossible",
                                .reason =
                                    NO_BUDGET "needs the module and prefork."},
    [AKA_MEMORY_CHANGES_USER] = {.state = "impossible",
                                 .reason = NO_BUDGET "cannot follow mpm_itk."},
    [AKA_MEMORY_OFF] = {.state = "off", .reason = "The memory budget is off."},
    [AKA_MEMORY_UNREADABLE] = {.state = "impossible",
                               .reason = NO_BUDGET
                               "cannot read a file; see the error log."},
    [AKA_MEMORY_NO_GATEWAY] = {.state = "impossible",
                               .reason = NO_BUDGET "needs the gateway."},
    [AKA_MEMORY_ON] =
        {.state = "on",
         .reason = "Requests that do not fit in the memory budget wait."},
};

const struct aka_feature_status *
aka_gateway_of(const struct aka_snapshot *snapshot)
{
    return &gateways[snapshot->history.gateway.status];
}

const struct aka_feature_status *
aka_budget_of(const struct aka_snapshot *snapshot)
{
    return &budgets[snapshot->history.memory.status];
}

struct aka_sentence aka_describe_setup(const struct aka_snapshot *snapshot,
                                       uint32_t index)
{
    const struct aka_direct_reasons *direct = &snapshot->direct;
    const char *http2 = snapshot->http2.explanation;

    if (index == 0) {
        return aka_sentence("%s %s%s%s", aka_gateway_of(snapshot)->reason,
                            aka_budget_of(snapshot)->reason, *http2 ? " " : "",
                            http2);
    }
    if (index <= direct->count) {
        const char *server = direct->items[index - 1].server;

        return aka_sentence("Connections to %s go direct, because %s.",
                            strcmp(server, "*") == 0 ? "every server" : server,
                            direct->items[index - 1].reason);
    }
    if (index == direct->count + 1 && direct->unlisted > 0) {
        return aka_sentence("%s more reasons are not listed.",
                            aka_grouped(direct->unlisted).text);
    }
    return (struct aka_sentence){""};
}
