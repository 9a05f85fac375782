/* SPDX-License-Identifier: Apache-2.0 */
#include "runtime/announce.h"

#include "runtime/demand.h"
#include "state/layout.h"

/* A wait is not worth a close if it is under half of what the connection took
 * to set up, within these bounds. The set-up may seem long only because the
 * connection was opened ahead of need. */
#define COST_MIN_US (20 * AKA_MS)
#define COST_MAX_US (250 * AKA_MS)

/* So many brief waits show that an address is in a burst, and more than any
 * page has show that it never idles. */
#define BURST_WAITS 4U
#define ENDLESS_WAITS 160U

/* An address whose every response closes shows no waits. One that has come back
 * this often is kept, to find out. */
#define PERSISTENT_ARRIVALS 24U

/* Such a client may pause only because it is busy with the handshakes that we
 * cause. Each wait then lasts up to this many of those, however slow it is. */
#define PERSISTENT_SETUPS 3

/* A connection has had its turn once it has had a worker this long. */
#define TURN_US (50 * AKA_MS)

/* So long a timeout is set for a balancer, whose connections outlive its
 * bursts. Were they to take the last worker, its health checks would fail. */
#define BALANCER_CEILING_US (60 * AKA_SECOND)

/* Each doubling of the timeout, in seconds, keeps another of these free. */
#define RESERVE_PARTS 16

uint32_t aka_protected_limit(uint32_t capacity, aka_us ceiling_us)
{
    uint64_t seconds = (uint64_t)aka_max(ceiling_us / AKA_SECOND, 2);
    int64_t parts = aka_min(63 - __builtin_clzll(seconds), RESERVE_PARTS / 2);

    return (uint32_t)aka_max(
        capacity - aka_max(capacity * parts / RESERVE_PARTS, 1), 0);
}

void aka_announce_release(const struct aka_connection *connection)
{
    struct aka_record *record = aka_record_of(connection->worker);

    if (record && AKA_LOAD(&record->is_protected)) {
        AKA_STORE(&record->is_protected, 0);
    }
}

/* A protected connection cannot be taken back. So it stays only within the
 * limit, and never on the last worker, whoever has the others. Joining before
 * counting means that two at once cannot both take the last place. */
static bool keeps_worker(const struct aka_connection *connection,
                         bool is_beyond_limit, aka_us now_us)
{
    const struct aka_group *group = connection->group;
    struct aka_record *record = aka_record_of(connection->worker);
    struct aka_load load;

    if (!record) {
        return true;
    }
    if (AKA_LOAD(&record->is_protected)
        && (is_beyond_limit
            || AKA_LOAD(&group->head->pressure.pinned) <= aka_protected_limit(
                   group->capacity, connection->ceiling_us))) {
        return true;
    }
    atomic_store(&record->is_protected, 1);
    if (is_beyond_limit && connection->ceiling_us <= BALANCER_CEILING_US) {
        return true;
    }
    load = aka_load_of(group, 0, now_us);
    return (is_beyond_limit
            || load.pinned <= aka_protected_limit(load.capacity,
                                                  connection->ceiling_us))
           && load.occupied < load.capacity + load.offers;
}

static bool has_to_rotate(const struct aka_connection *connection,
                          aka_us now_us)
{
    return now_us - connection->opened_us >= TURN_US
           && aka_pressure_rotates(&connection->group->head->pressure);
}

enum pace {
    PACE_PAUSING, /* or not known */
    PACE_BURST,
    PACE_ENDLESS
};

/* The longest wait that is not worth a close. */
static aka_us close_cost_us(const struct aka_connection *connection,
                            const struct aka_peer_waits *waits)
{
    if (waits->arrivals >= PERSISTENT_ARRIVALS) {
        return aka_max(PERSISTENT_SETUPS * connection->setup_us, COST_MIN_US);
    }
    return aka_clamp(connection->setup_us / 2, COST_MIN_US, COST_MAX_US);
}

/* A close gains the wait that would follow, and costs a new connection. */
static enum pace pace_of(const struct aka_connection *connection, aka_us now_us)
{
    struct aka_peer_waits waits = aka_peer_waits(
        &connection->group->state->header->peers, connection->peer_key, now_us);
    bool is_brief = waits.count < BURST_WAITS
                        ? waits.arrivals >= PERSISTENT_ARRIVALS
                        : waits.mean_us < close_cost_us(connection, &waits);

    if (is_brief && waits.count >= ENDLESS_WAITS) {
        return PACE_ENDLESS;
    }
    return is_brief || connection->last_gap_us < COST_MIN_US ? PACE_BURST
                                                             : PACE_PAUSING;
}

/* Where a close would be a loss, for whatever client, the connection is only
 * rotated: closed to let in a newcomer who has waited long. */
static bool is_due_on_worker(const struct aka_connection *connection,
                             bool is_closable, aka_us now_us)
{
    struct aka_pressure *pressure = &connection->group->head->pressure;
    enum pace pace = pace_of(connection, now_us);

    if (pace == PACE_PAUSING ? aka_pressure_announces(pressure, !is_closable)
                             : has_to_rotate(connection, now_us)) {
        return true;
    }
    return !is_closable
           && !keeps_worker(connection, pace == PACE_ENDLESS, now_us);
}

bool aka_announce_is_due(const struct aka_connection *connection,
                         bool is_closable, enum aka_place place, aka_us now_us)
{
    if (place == AKA_PLACE_WORKER) {
        return is_due_on_worker(connection, is_closable, now_us);
    }
    return place == AKA_PLACE_FULL && !is_closable;
}
