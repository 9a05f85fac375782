/* SPDX-License-Identifier: Apache-2.0 */
#include "aka/runtime/connection.h"

#include "policy/announce.h"
#include "runtime/returns.h"
#include "state/layout.h"

void aka_connection_open(struct aka_connection *connection,
                         const struct aka_group *group, int fd,
                         const struct sockaddr *peer,
                         const struct aka_settings *settings, uint32_t vhost)
{
    *connection = (struct aka_connection){
        .group = group, .fd = fd, .settings = settings, .vhost = vhost};
    if (peer) {
        aka_address_from(&connection->peer, peer);
    }
    connection->client = aka_classify(settings, 0, &connection->peer);
}

void aka_connection_set_local(struct aka_connection *connection,
                              const struct sockaddr *local)
{
    struct aka_address address;

    if (aka_address_from(&address, local)
        && aka_address_equals(&address, &connection->peer)) {
        connection->traits |= AKA_TRAIT_SAME_HOST;
        connection->client = aka_classify(
            connection->settings, connection->traits, &connection->peer);
    }
}

void aka_connection_admit(struct aka_connection *connection, aka_us now_us)
{
    connection->opened_us = now_us;
    aka_pressure_served(&connection->group->head->pressure, now_us);
}

void aka_connection_enter(struct aka_connection *connection,
                          enum aka_connection_state state)
{
    static const enum aka_worker_state shown[] = {
        [AKA_ACCEPTED] = AKA_WORKER_SERVING, /* perhaps another protocol */
        [AKA_HANDSHAKE] = AKA_WORKER_HANDSHAKE,
        [AKA_SILENT] = AKA_WORKER_SILENT,
        [AKA_READING] = AKA_WORKER_SERVING,
        [AKA_RESPONDING] = AKA_WORKER_SERVING,
        [AKA_IDLE] = AKA_WORKER_IDLE,
        [AKA_CLOSING] = AKA_WORKER_CLOSING,
        [AKA_ENDED] = AKA_WORKER_CLOSING,
        [AKA_LEFT_ALONE] = AKA_WORKER_SERVING,
    };

    connection->state = state;
    aka_worker_set_state(connection->worker, shown[state]);
}

/* Returns whether that changed the worker's record. */
static bool set_quota(const struct aka_connection *connection,
                      enum aka_quota quota)
{
    struct aka_worker_record *record = aka_record_of(connection->worker);

    return record && AKA_LOAD(&record->quota) != quota
           && atomic_exchange(&record->quota, quota) != quota;
}

void aka_connection_bind(struct aka_connection *connection,
                         const struct aka_worker *worker)
{
    set_quota(connection, AKA_QUOTA_NONE);
    connection->worker = worker;
    aka_connection_enter(connection, connection->state);
}

void aka_connection_count(const struct aka_connection *connection,
                          enum aka_counter counter, uint64_t amount)
{
    aka_count(connection->group->state, connection->vhost, counter, amount);
}

/* The time is capped at a second, because browsers open connections long before
 * they use them. */
void aka_connection_set_up(struct aka_connection *connection, aka_us now_us)
{
    connection->setup_us = aka_min(now_us - connection->opened_us, AKA_SECOND);
    aka_announce_note_setup(&connection->group->head->pressure,
                            connection->setup_us, now_us);
}

static bool is_closable(const struct aka_connection *connection)
{
    return aka_client_is_closable(connection->client,
                                  connection->settings->policy);
}

static aka_us learned_us(const struct aka_connection *connection,
                         aka_us ceiling_us)
{
    return aka_vhost_timeout_us(connection->group->state, connection->vhost,
                                connection->settings, ceiling_us);
}

bool aka_connection_is_ours(const struct aka_connection *connection)
{
    return connection->settings->mode == AKA_MODE_ON
           && connection->client != AKA_CLIENT_STOCK;
}

/* Besides our own closes, those that the server or the client asked for are
 * worth it while workers are short. */
bool aka_connection_should_leave(const struct aka_connection *connection,
                                 aka_us now_us)
{
    return connection->plan == AKA_PLAN_ANNOUNCE
           || (connection->settings->policy == AKA_POLICY_AUTO
               && aka_pressure_is_short(&connection->group->head->pressure,
                                        now_us));
}

/* A reclaimable connection usually lives far longer than the learned timeout,
 * so naming that time would make clients drop it for nothing. The header is
 * left out instead while a shortage is recent. It is also left out for a
 * timeout under a second, because some clients read timeout=0 as "for ever". */
aka_us aka_connection_advertised_us(const struct aka_connection *connection,
                                    aka_us now_us)
{
    switch (connection->plan) {
    case AKA_PLAN_EXPIRE:
        return connection->timeout_us / AKA_SECOND * AKA_SECOND;
    case AKA_PLAN_ON_DEMAND:
        return aka_pressure_calm_us(&connection->group->head->pressure, now_us)
                       < AKA_RECENT_US
                   ? 0
                   : AKA_NEVER;
    default:
        return AKA_NEVER;
    }
}

/* The connection is counted against its quota before the quota is checked, so
 * two that ask at once cannot both get the last share of it. */
static bool should_announce(const struct aka_connection *connection,
                            aka_us now_us)
{
    struct aka_pressure *pressure = &connection->group->head->pressure;
    const struct aka_candidate candidate = {
        .waits = connection->responses,
        .waited_us = connection->gaps_us,
        .kept_us = now_us - connection->answered_us,
        .setup_us = connection->setup_us,
        .ceiling_us = connection->ceiling_us,
    };
    enum aka_quota quota = is_closable(connection)
                               ? AKA_QUOTA_NONE
                               : aka_announce_quota(pressure, &candidate);
    bool is_new = set_quota(connection, quota);
    struct aka_load load;

    if (aka_announce_is_due(pressure, &candidate, now_us)) {
        return true;
    }
    if (quota == AKA_QUOTA_NONE
        || (!is_new && !AKA_LOAD(&pressure->lacks_room))) {
        return false;
    }
    load = aka_load_of(connection->group, 0, now_us);
    return !aka_announce_fits_quota(pressure, &load, &candidate);
}

static enum aka_plan choose_plan(const struct aka_connection *connection,
                                 const struct aka_response *response,
                                 aka_us now_us)
{
    bool is_auto = connection->settings->policy == AKA_POLICY_AUTO;

    if (!response->keeps_alive || !aka_connection_is_ours(connection)
        || response->place == AKA_PLACE_GATEWAY) {
        return AKA_PLAN_STOCK;
    }
    if (is_auto
        && (response->place == AKA_PLACE_WORKER
                ? should_announce(connection, now_us)
                : response->place == AKA_PLACE_FULL
                      && !is_closable(connection))) {
        return AKA_PLAN_ANNOUNCE;
    }
    if (!is_closable(connection)
        || connection->timeout_us >= connection->ceiling_us) {
        return AKA_PLAN_STOCK;
    }
    return is_auto ? AKA_PLAN_ON_DEMAND : AKA_PLAN_EXPIRE;
}

/* Returns how many responses the virtual host has had, with this one. */
static uint64_t count_response(struct aka_connection *connection,
                               enum aka_place place)
{
    if (connection->responses == 0) {
        aka_connection_count(connection, AKA_COUNT_CONNECTIONS, 1);
    }
    if (connection->responses == 0 && connection->traits & AKA_TRAIT_OPAQUE) {
        aka_connection_count(connection, AKA_COUNT_OPAQUE, 1);
    }
    if (connection->plan == AKA_PLAN_ANNOUNCE) {
        aka_connection_count(connection, AKA_COUNT_CLOSED_ANNOUNCED, 1);
    }
    if (place != AKA_PLACE_GATEWAY && !connection->was_protected
        && !is_closable(connection)) {
        connection->was_protected = true;
        aka_connection_count(connection,
                             connection->client == AKA_CLIENT_STOCK
                                 ? AKA_COUNT_LEFT_ALONE
                                 : AKA_COUNT_PROTECTED,
                             1);
    }
    return aka_count(connection->group->state, connection->vhost,
                     AKA_COUNT_REQUESTS, 1);
}

static aka_us extra_us(const struct aka_connection *connection, uint64_t number)
{
    return connection->plan == AKA_PLAN_ON_DEMAND && aka_is_left_longer(number)
               ? aka_max(connection->timeout_us,
                         AKA_CAUTIOUS_US - connection->timeout_us)
               : 0;
}

static void classify(struct aka_connection *connection,
                     const struct aka_response *response)
{
    unsigned traits =
        (connection->traits & AKA_TRAITS_LASTING) | response->traits;

    /* This may have hundreds of ranges to go through. */
    if (response->settings != connection->settings
        || traits != connection->traits) {
        connection->client =
            aka_classify(response->settings, traits, &connection->peer);
    }
    connection->settings = response->settings;
    connection->vhost = response->vhost;
    connection->traits = traits;
}

enum aka_plan aka_connection_respond(struct aka_connection *connection,
                                     const struct aka_response *response,
                                     aka_us now_us)
{
    classify(connection, response);
    connection->is_in_gateway = response->place == AKA_PLACE_GATEWAY;
    connection->ceiling_us = response->ceiling_us;
    connection->timeout_us = learned_us(connection, response->ceiling_us);
    if (connection->responses == 0) {
        connection->answered_us = now_us;
        if (connection->settings->mode == AKA_MODE_OBSERVE
            && aka_returns_claim(connection, now_us)) {
            aka_connection_count(connection, AKA_COUNT_WOULD_SAVE, 1);
        }
    }
    connection->plan = choose_plan(connection, response, now_us);
    if (connection->plan == AKA_PLAN_ANNOUNCE || !response->keeps_alive) {
        connection->timeout_us = 0;
        set_quota(connection, AKA_QUOTA_NONE);
    }
    else if (connection->plan == AKA_PLAN_STOCK) {
        connection->timeout_us = response->ceiling_us;
    }
    if (!aka_connection_is_off(connection)) {
        connection->extra_us =
            extra_us(connection, count_response(connection, response->place));
    }
    connection->responses += connection->responses < UINT32_MAX;
    aka_connection_enter(connection, AKA_RESPONDING);
    return connection->plan;
}

void aka_connection_wait(struct aka_connection *connection, aka_us now_us)
{
    connection->started_us = now_us;
    connection->idle_since_us = now_us;
    aka_connection_enter(connection,
                         connection->responses == 0 ? AKA_SILENT : AKA_IDLE);
}

void aka_connection_postpone(struct aka_connection *connection, aka_us busy_us)
{
    connection->idle_since_us = aka_max(connection->idle_since_us, busy_us);
}

aka_us aka_connection_due_us(const struct aka_connection *connection)
{
    if (!aka_connection_is_waiting(connection)
        || (connection->plan != AKA_PLAN_EXPIRE
            && connection->plan != AKA_PLAN_ON_DEMAND)) {
        return AKA_NEVER;
    }
    return connection->idle_since_us + connection->timeout_us
           + connection->extra_us;
}

/* Under `auto` it takes a shortage as well, at some time after the timeout. */
static bool would_have_closed(const struct aka_connection *connection,
                              aka_us now_us)
{
    const struct aka_pressure *pressure = &connection->group->head->pressure;
    aka_us due_us = connection->idle_since_us
                    + learned_us(connection, connection->ceiling_us);

    return now_us > due_us
           && (connection->settings->policy == AKA_POLICY_KNEE
               || aka_pressure_calm_us(pressure, now_us) < now_us - due_us);
}

static void count_gap(struct aka_connection *connection, aka_us now_us)
{
    const struct aka_state *state = connection->group->state;
    aka_us gap_us = now_us - connection->idle_since_us;

    connection->gaps_us += aka_max(gap_us, 0);
    aka_connection_count(connection, AKA_COUNT_GAPS, 1);
    aka_histogram_add(&state->learned[connection->vhost].gaps, gap_us, 1);
    if (connection->is_in_gateway && gap_us > connection->ceiling_us) {
        aka_connection_count(connection, AKA_COUNT_HANDSHAKES_SAVED, 1);
    }
    if (connection->settings->mode == AKA_MODE_OBSERVE
        && is_closable(connection) && would_have_closed(connection, now_us)) {
        aka_connection_count(connection, AKA_COUNT_WOULD_RECONNECT, 1);
    }
}

static void count_ending(struct aka_connection *connection,
                         enum aka_ending ending, aka_us idle_us, aka_us now_us)
{
    aka_connection_count(connection, AKA_COUNT_IDLE_US, (uint64_t)idle_us);
    switch (ending) {
    case AKA_END_REQUEST:
        count_gap(connection, now_us);
        break;
    case AKA_END_CLIENT:
        aka_connection_count(connection, AKA_COUNT_CLOSED_BY_CLIENT, 1);
        break;
    case AKA_END_TIMEOUT:
        aka_connection_count(connection, AKA_COUNT_EXPIRED, 1);
        if (connection->settings->mode == AKA_MODE_OBSERVE) {
            aka_returns_note_expiry(connection, now_us);
        }
        break;
    case AKA_END_EARLY:
        aka_connection_count(connection, AKA_COUNT_CLOSED_EARLY, 1);
        aka_connection_count(
            connection, AKA_COUNT_SAVED_US,
            (uint64_t)aka_max(connection->ceiling_us - idle_us, 0));
    }
}

static void learn(struct aka_connection *connection, enum aka_ending ending,
                  aka_us now_us)
{
    static const enum aka_outcome outcomes[] = {
        [AKA_END_REQUEST] = AKA_REUSED,
        [AKA_END_CLIENT] = AKA_ABANDONED,
        [AKA_END_TIMEOUT] = AKA_CUT,
        [AKA_END_EARLY] = AKA_CUT,
    };
    const struct aka_group *group = connection->group;

    if (connection->is_in_gateway) {
        aka_pause_record(
            &group->state->learned[connection->vhost].pauses, outcomes[ending],
            now_us - connection->idle_since_us, connection->gaps_us,
            connection->ceiling_us,
            aka_settings_max_us(connection->settings, connection->ceiling_us),
            now_us);
    }
    /* The timeout is learned from the clients that it applies to. */
    if (is_closable(connection)) {
        aka_vhost_record(group->state, connection->vhost, connection->settings,
                         outcomes[ending], now_us - connection->idle_since_us,
                         connection->gaps_us, now_us);
    }
}

void aka_connection_settle(struct aka_connection *connection,
                           enum aka_ending ending, aka_us now_us)
{
    aka_us idle_us = aka_max(now_us - connection->started_us, 0);

    if (!aka_connection_is_waiting(connection)) {
        return;
    }
    if (connection->state == AKA_IDLE && !aka_connection_is_off(connection)) {
        aka_announce_note_idle(&connection->group->head->pressure, idle_us,
                               now_us);
        learn(connection, ending, now_us);
        count_ending(connection, ending, idle_us, now_us);
    }
    aka_connection_enter(connection,
                         ending == AKA_END_REQUEST ? AKA_READING : AKA_CLOSING);
}
