/* SPDX-License-Identifier: Apache-2.0 */
/* Joins the core's queue to the pool, the machine and httpd's configuration. */
#include "gateway/dispatch.h"

#include <ap_mpm.h>
#include <apr_siphash.h>
#include <apr_strings.h>
#include <http_main.h>
#include <util_cfgtree.h>

#include "aka/os/backlog.h"
#include "aka/os/socket.h"
#include "common/child.h"
#include "gateway/budget.h"
#include "gateway/remoteip.h"

#define STATUS_PAGES_MAX 16

/* A short Timeout is meant for slow clients. Stock httpd does not apply it to
 * those that wait for a worker. */
#define MIN_WAIT_US apr_time_from_sec(60)

static const struct aka_slots *const slots = &aka_gateways.slots;

static struct aka_queue *queue;
static bool replaces_last_spare; /* prefork does */
static bool servers_differ; /* in a rule or a proxy, so that it matters which */
static bool is_over_budget;
static apr_array_header_t *status_paths;

static struct aka_entry *entry_of(struct aka_ticket *ticket)
{
    return AKA_CONTAINER_OF(ticket, struct aka_entry, ticket);
}

static bool find_vacancy(struct aka_vacancy *vacancy)
{
    const struct aka_channel *vacant = aka_pool_find();

    if (!vacant) {
        return false;
    }
    *vacancy = (struct aka_vacancy){
        .slot = aka_channel_child(vacant)->slot,
        .free = aka_slots_free_count(slots),
        .children = aka_pool_count(),
        .will_grow =
            replaces_last_spare && aka_pool_count() < aka_gateways.workers
            && aka_generation_latest_phase(slots->head) == AKA_PHASE_RUNNING};
    return true;
}

static bool start(struct aka_ticket *ticket, uint32_t slot)
{
    return entry_of(ticket)->events->start(entry_of(ticket), aka_pool_at(slot));
}

static const server_rec *server_of(const struct aka_origin *origin,
                                   const struct aka_request *request)
{
    return aka_endpoint_vhost(origin->endpoint, request->host)->server;
}

/* No child has seen it, so it is not in the access log. */
static void refuse(struct aka_ticket *ticket)
{
    static _Atomic aka_us logged_us;
    static uint64_t count;
    struct aka_entry *entry = entry_of(ticket);
    struct aka_request request;
    struct aka_origin origin;

    entry->events->describe(entry, &request, &origin);
    aka_vhosts_add_usage(server_of(&origin, &request), AKA_USAGE_REFUSED, 1);
    count++;
    if (aka_elect(&logged_us, 10 * AKA_SECOND, aka_loop_now_us)) {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf,
                     "AKA0065: so far %" APR_UINT64_T_FMT " queued requests "
                     "have got a 503 that is not in the access log, as no "
                     "worker was free to send it",
                     count);
    }
    entry->events->refuse(entry, AKA_THEN_BUSY);
}

static void retire(uint32_t slot)
{
    if (!aka_gateway_is_draining()) {
        aka_pool_tell(slot, AKA_FRAME_RETIRE);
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

static uint64_t siphash(const void *bytes, size_t length,
                        const unsigned char secret[16])
{
    return apr_siphash24(bytes, length, secret);
}

/* The <Location> of each status page, ours or mod_status's. */
static void find_status_pages(const ap_directive_t *node)
{
    for (; node; node = node->next) {
        if (node->parent
            && !ap_cstr_casecmp(node->parent->directive, "<Location")
            && !ap_cstr_casecmp(node->directive, "SetHandler")
            && (ap_strcasestr(node->args, "adaptive-keepalive-status")
                || ap_strcasestr(node->args, "server-status"))
            && status_paths->nelts < STATUS_PAGES_MAX) {
            const char *args = node->parent->args;

            args = ap_getword(aka_gateway.pool, &args, '>');
            APR_ARRAY_PUSH(status_paths, const char *) =
                ap_getword_conf(aka_gateway.pool, &args);
        }
        find_status_pages(node->first_child);
    }
}

static bool is_status_page(struct aka_str target)
{
    for (int i = 0; i < status_paths->nelts; i++) {
        const char *path = APR_ARRAY_IDX(status_paths, i, const char *);
        size_t length = strlen(path);

        if (target.length >= length && memcmp(target.text, path, length) == 0
            && (target.length == length || target.text[length] == '?')) {
            return true;
        }
    }
    return false;
}

static uint32_t listen_backlog(void)
{
    uint32_t sum = 0;

    for (size_t i = 0; i < aka_gateways.listener_count; i++) {
        sum += aka_socket_backlog_max(aka_gateways.listeners[i]);
    }
    return sum;
}

bool aka_dispatch_start(void)
{
    static const struct aka_pool_events events = {add_child, remove_child};
    static const struct aka_queue_host host = {.find_vacancy = find_vacancy,
                                               .claim = aka_pool_claim,
                                               .start = start,
                                               .refuse = refuse,
                                               .wake = aka_gateways_wake,
                                               .retire = retire,
                                               .measure = aka_budget_measure,
                                               .read_limits = aka_budget_read,
                                               .read_load =
                                                   aka_budget_read_load,
                                               .read_backlog = aka_backlog_of};
    struct aka_queue_options options = {
        .host = &host,
        .shared = aka_gateways.queue,
        .hasher.hash = siphash,
        .slots = *slots,
        .gateway = aka_gateway.index,
        .workers = aka_gateways.workers,
        .backlog = listen_backlog(),
        .timeout_us = aka_max(ap_server_conf->timeout, MIN_WAIT_US)};

    memcpy(options.hasher.secret, aka_gateways.secret,
           sizeof options.hasher.secret);
    queue = aka_queue_create(&options);
    aka_pool_watch(&events);
    status_paths = apr_array_make(aka_gateway.pool, STATUS_PAGES_MAX,
                                  sizeof(const char *));
    find_status_pages(ap_conftree);
    replaces_last_spare = aka_ask_mpm(AP_MPMQ_MIN_SPARE_DAEMONS) > 1;
    for (const server_rec *s = ap_server_conf; s; s = s->next) {
        servers_differ |= aka_rules_exist(s) || aka_remoteip_header(s);
    }
    return queue != NULL;
}

const struct aka_queue *aka_dispatch_queue(void)
{
    return queue;
}

/* A connection to any of 127/8 comes from 127.0.0.1. */
static bool is_local(const struct aka_origin *origin,
                     const struct aka_address *peer)
{
    struct aka_address local = {0};

    aka_address_from(&local, &origin->local->any);
    return aka_address_is_localhost(peer) || aka_address_equals(peer, &local);
}

void aka_dispatch_add(struct aka_entry *entry)
{
    struct aka_arrival arrival = {.is_again = entry->queued_us != 0};
    struct aka_request *request = &arrival.request;
    struct aka_origin origin;
    const server_rec *s = NULL;
    const struct aka_rule *rule = NULL;
    const char *header;

    entry->events->describe(entry, request, &origin);
    entry->queued_us = entry->queued_us ? entry->queued_us : aka_loop_now_us;
    if (servers_differ && request->method.length > 0) {
        s = server_of(&origin, request);
        rule = aka_rule_for(s, request->target);
    }
    arrival.rule = rule ? *rule : arrival.rule;
    arrival.agent = entry->events->field(entry, "User-Agent");
    arrival.arrived_us = entry->queued_us;
    arrival.connection = origin.connection;
    /* An operator must see the status even while every page hangs. */
    arrival.is_local =
        is_local(&origin, &request->client) || is_status_page(request->target);
    if (origin.proxy_header.length > 0) {
        aka_proxy_header_source(origin.proxy_header, &request->client);
    }
    else if (s && (header = aka_remoteip_header(s))) {
        aka_remoteip_follow(s, entry->events->field(entry, header),
                            &request->client);
    }
    entry->client = request->client;
    aka_queue_add(queue, &entry->ticket, &arrival, aka_loop_now_us);
}

uint32_t aka_dispatch_retry_after_s(const struct aka_entry *entry)
{
    const struct aka_ticket *ticket = &entry->ticket;
    aka_us wait_us = aka_queue_wait_limit_us(queue, ticket);

    return ticket->refusal ? (uint32_t)aka_max(wait_us / AKA_SECOND, 1) : 0;
}

void aka_dispatch_mark_gone(struct aka_entry *entry)
{
    aka_queue_mark_gone(queue, &entry->ticket, aka_loop_now_us);
}

void aka_dispatch_finish(struct aka_entry *entry)
{
    aka_queue_finish(queue, &entry->ticket, aka_loop_now_us);
}

void aka_dispatch_remove(struct aka_entry *entry)
{
    aka_queue_remove(queue, &entry->ticket);
}

bool aka_dispatch_run(void)
{
    bool is_due = aka_loop_now_us >= aka_queue_due_us(queue);

    aka_queue_dispatch(queue, aka_loop_now_us);
    if (is_due) {
        struct aka_memory_report report =
            aka_queue_memory(queue, aka_loop_now_us);

        aka_budget_report(report);
        is_over_budget = report.used_bytes > report.budget_bytes;
    }
    return aka_queue_waiting(queue) > 0 || is_over_budget
           || aka_slots_are_wanted(slots, aka_gateway.index);
}

aka_us aka_dispatch_due_us(void)
{
    return aka_queue_due_us(queue);
}

void aka_dispatch_abandon(void)
{
    struct aka_ticket *ticket;

    while ((ticket = aka_queue_oldest(queue))) {
        aka_queue_remove(queue, ticket);
        entry_of(ticket)->events->refuse(entry_of(ticket), AKA_THEN_DROP);
    }
}
