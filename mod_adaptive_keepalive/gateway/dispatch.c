/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/dispatch.h"

#include <ap_mpm.h>
#include <apr_strings.h>
#include <http_main.h>
#include <util_cfgtree.h>

#include "common/child.h"
#include "gateway/budget.h"

static const struct aka_slots *const slots = &aka_gateways.slots;

static struct aka_queue *queue;
static struct aka_link waiting = AKA_EMPTY_LIST(waiting); /* oldest first */
static bool replaces_last_spare;                          /* prefork does */
static bool is_over_budget;

static struct aka_entry *entry_of(struct aka_ticket *ticket)
{
    return AKA_AROUND(ticket, struct aka_entry, ticket);
}

static void retire(uint32_t slot)
{
    if (!aka_gateway_is_draining()) {
        aka_pool_tell(slot, AKA_FRAME_RETIRE);
    }
}

static bool is_own(struct aka_ticket *ticket)
{
    struct aka_entry *entry = entry_of(ticket);

    if (entry->is_own == 0) {
        entry->is_own = entry->events->is_own(entry) ? 1 : -1;
    }
    return entry->is_own > 0;
}

/* No child sees these, so they are not in the access log. */
static void refuse(struct aka_ticket *ticket, enum aka_refusal_cause cause)
{
    static _Atomic aka_us logged_us;
    static uint64_t counts[2];

    counts[cause]++;
    if (aka_elect(&logged_us, 10 * AKA_SECOND, aka_loop_now_us)) {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf,
                     "AKA0065: queued requests get a 503 and are not run; so "
                     "far %" APR_UINT64_T_FMT " had waited for Timeout, and "
                     "%" APR_UINT64_T_FMT " had been left by their clients",
                     counts[AKA_REFUSED_TIMEOUT], counts[AKA_REFUSED_GONE]);
    }
    aka_unlink(&entry_of(ticket)->link);
    entry_of(ticket)->events->refuse(entry_of(ticket), AKA_THEN_BUSY);
}

/* The <Location> of a status page, ours or mod_status's. */
static void trust_status_pages(const ap_directive_t *node)
{
    for (; node; node = node->next) {
        if (node->parent
            && !ap_cstr_casecmp(node->parent->directive, "<Location")
            && !ap_cstr_casecmp(node->directive, "SetHandler")
            && (ap_strcasestr(node->args, "adaptive-keepalive-status")
                || ap_strcasestr(node->args, "server-status"))) {
            const char *args = node->parent->args;

            args = ap_getword(aka_gateway.pool, &args, '>');
            aka_queue_trust(queue, ap_getword_conf(aka_gateway.pool, &args));
        }
        trust_status_pages(node->first_child);
    }
}

static void add_child(uint32_t slot)
{
    aka_queue_add_child(queue, slot, aka_loop_now_us);
}

static void remove_child(uint32_t slot)
{
    aka_queue_remove_child(queue, slot);
}

bool aka_dispatch_start(void)
{
    static const struct aka_pool_events events = {add_child, remove_child};
    static const struct aka_queue_host host = {
        aka_budget_measure, aka_budget_read, retire, is_own, refuse};

    queue = aka_queue_create(&(struct aka_queue_options){
        .host = &host,
        .usages = aka_gateways.usages,
        .slots = slots->count,
        .seats = AKA_GATEWAYS_MAX,
        .workers = aka_gateways.workers,
        .gateways = (uint32_t)aka_max(aka_gateways.own_count - 1, 1),
        .seed = aka_gateways.seed,
        .timeout_us = ap_server_conf->timeout});
    aka_pool_watch(&events);
    replaces_last_spare = aka_ask_mpm(AP_MPMQ_MIN_SPARE_DAEMONS) > 1;
    if (queue) {
        trust_status_pages(ap_conftree);
    }
    return queue != NULL;
}

const struct aka_queue *aka_dispatch_queue(void)
{
    return queue;
}

void aka_dispatch_add(struct aka_entry *entry,
                      const struct aka_request *request)
{
    bool is_again = entry->queued_us != 0;

    entry->queued_us = is_again ? entry->queued_us : aka_loop_now_us;
    aka_link_before(is_again ? waiting.next : &waiting, &entry->link);
    aka_queue_add(queue, &entry->ticket, request, entry->queued_us);
}

void aka_dispatch_mark_gone(struct aka_entry *entry)
{
    aka_queue_mark_gone(&entry->ticket, aka_loop_now_us);
}

void aka_dispatch_finish(struct aka_entry *entry)
{
    aka_queue_finish(queue, &entry->ticket, aka_loop_now_us);
}

void aka_dispatch_remove(struct aka_entry *entry)
{
    aka_unlink(&entry->link);
    aka_queue_remove(queue, &entry->ticket);
}

static bool is_last_child(void)
{
    return replaces_last_spare && aka_pool_count() < aka_gateways.workers
           && !aka_gateway_is_draining() && aka_slots_free_count(slots) == 1;
}

/* Returns false if no more can start for now. */
static bool start_next(void)
{
    struct aka_channel *channel = aka_pool_find();
    struct aka_ticket *ticket;
    uint32_t slot;

    if (!channel) {
        return false;
    }
    slot = aka_channel_child(channel)->slot;
    ticket = aka_queue_next(queue, (struct aka_vacancy){slot, is_last_child()},
                            aka_loop_now_us);
    if (ticket && aka_slots_take(slots, slot)
        && entry_of(ticket)->events->start(entry_of(ticket), channel)) {
        aka_unlink(&entry_of(ticket)->link);
        aka_queue_start(queue, ticket, slot, aka_loop_now_us);
    }
    return ticket != NULL;
}

bool aka_dispatch_run(void)
{
    if (aka_loop_now_us >= aka_queue_due_us(queue)) {
        struct aka_memory_report report;

        aka_queue_tick(queue, aka_loop_now_us);
        report = aka_queue_memory(queue, aka_loop_now_us);
        aka_budget_report(report);
        is_over_budget = report.used_bytes > report.budget_bytes;
    }
    while (!aka_list_is_empty(&waiting) && start_next()) {
    }
    return !aka_list_is_empty(&waiting) || is_over_budget
           || aka_slots_are_wanted(slots, aka_gateway.index);
}

aka_us aka_dispatch_due_us(void)
{
    return aka_queue_due_us(queue);
}

void aka_dispatch_abandon(void)
{
    while (!aka_list_is_empty(&waiting)) {
        struct aka_entry *entry =
            AKA_AROUND(waiting.next, struct aka_entry, link);

        aka_dispatch_remove(entry);
        entry->events->refuse(entry, AKA_THEN_DROP);
    }
}
