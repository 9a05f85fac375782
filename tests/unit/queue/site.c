/* SPDX-License-Identifier: Apache-2.0 */
#include "site.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../unit.h"

#define WORKERS_MAX 150
#define FLOWS_MAX 32
#define GATEWAYS_MAX 4
#define JOBS_MAX 200000
#define FRESH_KB (2 * AKA_MB_IN_KB)
#define MACHINE_KB (24576 * AKA_MB_IN_KB)

struct job {
    struct aka_ticket ticket;
    struct flow *flow;
    struct job *caller;
    struct script left;
    int cpu_ms;
    double computed_ms;
    int sent_ms;
    bool is_calling;
    bool is_waiting;
};

struct child {
    bool is_alive;
    struct job *job;
    int64_t kept_kb;
    int64_t size_kb;
    int64_t peak_kb;
};

static struct {
    struct site_options options;
    struct aka_queue *queues[GATEWAYS_MAX];
    struct aka_usage usages[WORKERS_MAX];
    struct child children[WORKERS_MAX];
    struct flow *flows[FLOWS_MAX];
    int flow_count;
    struct job *jobs;
    int job_count;
    int oldest; /* no job before this one waits */
    int now_ms;
    int spawn_rate;
    int retired;
    int64_t peak_kb;
    uint64_t seed;
} site;

static aka_us now_us(void)
{
    return UNIT_AT(site.now_ms);
}

static struct aka_queue *queue_of(const struct job *job)
{
    return site.queues[(job - site.jobs) % site.options.gateways];
}

static bool is_computing(const struct job *job)
{
    return job && job->left.first_sleep_ms == 0
           && job->computed_ms < job->cpu_ms;
}

static bool measure(uint32_t slot, struct aka_footprint *footprint)
{
    const struct child *child = &site.children[slot];

    *footprint = (struct aka_footprint){
        .private_kb = child->size_kb,
        .peak_kb = child->peak_kb,
        .released_kb = child->peak_kb - child->size_kb,
        .wants_cpu = is_computing(child->job),
    };
    return true;
}

static bool read_limits(int64_t resident_kb, struct aka_allowance *allowance)
{
    *allowance = (struct aka_allowance){
        .budget_kb = site.options.budget_mb
                         ? site.options.budget_mb * AKA_MB_IN_KB
                         : MACHINE_KB,
        .available_kb = MACHINE_KB - resident_kb,
        .cpus = (uint32_t)site.options.cpus,
    };
    return true;
}

static bool is_free(int slot)
{
    return site.children[slot].is_alive && !site.children[slot].job;
}

static void end_child(int slot)
{
    site.children[slot] = (struct child){0};
    for (int i = 0; i < site.options.gateways; i++) {
        aka_queue_remove_child(site.queues[i], (uint32_t)slot);
    }
}

static void retire(uint32_t slot)
{
    if (is_free((int)slot)) {
        end_child((int)slot);
        site.retired++;
    }
}

static void end_job(struct job *job)
{
    job->is_waiting = false;
    job->flow->open--;
    if (job->caller) {
        job->caller->is_calling = false;
    }
}

static bool is_own(struct aka_ticket *ticket)
{
    return ((struct job *)ticket)->flow->is_own;
}

static void refuse(struct aka_ticket *ticket, enum aka_refusal_cause cause)
{
    struct job *job = (struct job *)ticket;

    (void)cause;
    job->flow->refused++;
    end_job(job);
}

static void fork_children(int count)
{
    for (int slot = 0; count > 0 && slot < site.options.workers; slot++) {
        if (!site.children[slot].is_alive) {
            site.children[slot] =
                (struct child){true, NULL, 0, FRESH_KB, FRESH_KB};
            for (int i = 0; i < site.options.gateways; i++) {
                aka_queue_add_child(site.queues[i], (uint32_t)slot, now_us());
            }
            count--;
        }
    }
}

void site_start(struct site_options options)
{
    static const struct aka_queue_host host = {measure, read_limits, retire,
                                               is_own, refuse};

    site_stop(NULL);
    options.cpus = options.cpus ? options.cpus : 2;
    options.gateways = options.gateways ? options.gateways : 1;
    site.options = options;
    site.jobs = calloc(JOBS_MAX, sizeof *site.jobs);
    site.seed = 1;
    site.spawn_rate = 1;
    for (int i = 0; i < options.gateways; i++) {
        site.queues[i] = aka_queue_create(&(struct aka_queue_options){
            .host = &host,
            .usages = site.usages,
            .slots = (uint32_t)options.workers,
            .workers = (uint32_t)options.workers,
            .gateways = (uint32_t)options.gateways,
            .seed = 42,
            .timeout_us =
                (options.timeout_s ? options.timeout_s : 300) * AKA_SECOND,
        });
    }
    fork_children(options.is_on_demand ? 5 : options.workers);
    site_run(1);
}

int site_stop(void **state)
{
    (void)state;
    for (int i = 0; i < site.options.gateways; i++) {
        aka_queue_destroy(site.queues[i]);
    }
    free(site.jobs);
    memset(&site, 0, sizeof site);
    return 0;
}

void site_add(struct flow *flow)
{
    assert_true(site.flow_count < FLOWS_MAX);
    site.flows[site.flow_count++] = flow;
    flow->id = site.flow_count;
}

static struct aka_address address_of(const struct flow *flow)
{
    uint64_t host =
        unit_random(&site.seed) % (uint64_t)aka_max(flow->addresses, 1);

    if (site.options.is_behind_proxy) {
        return (struct aka_address){{[10] = 0xff, 0xff, 10, 0, 0, 1}};
    }
    return (struct aka_address){{[10] = 0xff,
                                 0xff,
                                 198,
                                 (uint8_t)flow->id,
                                 (uint8_t)(host >> 8),
                                 (uint8_t)host}};
}

static void send_request(struct flow *flow, struct job *caller)
{
    struct job *job = &site.jobs[site.job_count++];
    struct aka_address address = address_of(flow);
    int fixed = (int)strcspn(flow->path, "*");
    const char *method = flow->is_post ? "POST" : "GET";
    char target[64];

    assert_true(site.job_count < JOBS_MAX);
    snprintf(target, sizeof target, "%s", flow->path);
    if (flow->path[fixed]) {
        snprintf(target + fixed, sizeof target - (size_t)fixed, "%d%s",
                 site.job_count, flow->path + fixed + 1);
    }
    *job = (struct job){.flow = flow,
                        .caller = caller,
                        .sent_ms = site.now_ms,
                        .is_waiting = true};
    flow->sent++;
    flow->open++;
    if (site.options.is_stock) {
        return;
    }
    aka_queue_add(queue_of(job), &job->ticket,
                  &(struct aka_request){.method = {method, strlen(method)},
                                        .host = {"", 0},
                                        .target = {target, strlen(target)},
                                        .address = &address},
                  now_us());
}

void site_burst(struct flow *flow, int count)
{
    while (count-- > 0) {
        send_request(flow, NULL);
    }
}

static int count_children(bool only_free)
{
    int count = 0;

    for (int slot = 0; slot < site.options.workers; slot++) {
        count += only_free ? is_free(slot) : site.children[slot].is_alive;
    }
    return count;
}

static struct job *next_job(int gateway, int slot)
{
    struct aka_vacancy vacancy = {
        (uint32_t)slot, count_children(true) == 1
                            && count_children(false) < site.options.workers};

    if (site.options.is_stock) {
        return site.oldest < site.job_count ? &site.jobs[site.oldest] : NULL;
    }
    return (struct job *)aka_queue_next(site.queues[gateway], vacancy,
                                        now_us());
}

static void start_job(struct job *job, int slot)
{
    struct flow *flow = job->flow;

    if (!site.options.is_stock) {
        aka_queue_start(queue_of(job), &job->ticket, (uint32_t)slot, now_us());
    }
    site.children[slot].job = job;
    job->is_waiting = false;
    job->left = flow->script;
    job->cpu_ms = flow->script.cpu_ms;
    job->left.sleep_ms +=
        (int)(unit_uniform(&site.seed) * job->left.sleep_ms / 20);
    flow->running++;
    flow->most_running = (int)aka_max(flow->most_running, flow->running);
    while (site.oldest < site.job_count && !site.jobs[site.oldest].is_waiting) {
        site.oldest++;
    }
}

static void dispatch(int gateway)
{
    if (now_us() >= aka_queue_due_us(site.queues[gateway])) {
        aka_queue_tick(site.queues[gateway], now_us());
    }
    for (int slot = 0; slot < site.options.workers; slot++) {
        if (is_free(slot)) {
            struct job *job = next_job(gateway, slot);

            if (!job) {
                return;
            }
            start_job(job, slot);
        }
    }
}

static void finish_job(struct child *child)
{
    struct job *job = child->job;
    struct flow *flow = job->flow;

    if (job->left.keeps_memory) {
        child->kept_kb = child->size_kb - FRESH_KB;
    }
    child->size_kb = FRESH_KB + child->kept_kb;
    child->job = NULL;
    aka_queue_finish(queue_of(job), &job->ticket, now_us());
    flow->running--;
    flow->answered++;
    flow->total_ms += site.now_ms - job->sent_ms;
    flow->longest_ms =
        (int)aka_max(flow->longest_ms, site.now_ms - job->sent_ms);
    end_job(job);
}

static void compute(struct child *child, double cpu_share)
{
    struct job *job = child->job;
    int64_t all_kb = job->left.mb * AKA_MB_IN_KB;

    job->computed_ms += cpu_share;
    child->size_kb =
        FRESH_KB
        + aka_clamp((int64_t)((double)all_kb * job->computed_ms / job->cpu_ms),
                    child->kept_kb, aka_max(all_kb, child->kept_kb));
    child->peak_kb = aka_max(child->peak_kb, child->size_kb);
}

static void work(struct child *child, double cpu_share)
{
    struct job *job = child->job;

    if (job->left.first_sleep_ms > 0) {
        job->left.first_sleep_ms--;
    }
    else if (is_computing(job)) {
        compute(child, cpu_share);
    }
    else if (job->left.calls) {
        job->is_calling = true;
        send_request(job->left.calls, job);
        job->left.calls = NULL;
    }
    else if (!job->is_calling && job->left.sleep_ms-- <= 0) {
        finish_job(child);
    }
}

static void run_children(void)
{
    int computing = 0;
    int64_t total_kb = 0;

    for (int slot = 0; slot < site.options.workers; slot++) {
        computing += is_computing(site.children[slot].job);
        total_kb += site.children[slot].size_kb;
    }
    site.peak_kb = aka_max(site.peak_kb, total_kb);
    for (int slot = 0; slot < site.options.workers; slot++) {
        if (site.children[slot].job) {
            work(&site.children[slot],
                 site.options.cpus
                     / (double)aka_max(computing, site.options.cpus));
        }
    }
}

/* As prefork's parent does once a second. */
static void maintain_pool(void)
{
    int spares = count_children(true);

    if (spares < (site.options.is_on_demand ? 5 : site.options.workers)) {
        fork_children(site.spawn_rate);
        site.spawn_rate = (int)aka_min((int64_t)2 * site.spawn_rate, 32);
        return;
    }
    site.spawn_rate = 1;
    for (int slot = site.options.workers - 1;
         site.options.is_on_demand && spares > 10; slot--) {
        if (is_free(slot)) {
            end_child(slot);
            return;
        }
    }
}

static void run_clients(struct flow *flow)
{
    site_burst(flow, flow->clients - flow->open);
    if (flow->period_ms && site.now_ms % flow->period_ms == 0) {
        send_request(flow, NULL);
    }
    for (int i = site.oldest; flow->give_up_ms && i < site.job_count; i++) {
        if (site.jobs[i].flow == flow && site.jobs[i].is_waiting
            && site.now_ms - site.jobs[i].sent_ms == flow->give_up_ms) {
            aka_queue_mark_gone(&site.jobs[i].ticket, now_us());
        }
    }
}

void site_run(int ms)
{
    while (ms-- > 0) {
        if (++site.now_ms % 1000 == 0) {
            maintain_pool();
        }
        run_children();
        for (int i = 0; i < site.flow_count; i++) {
            run_clients(site.flows[i]);
        }
        for (int i = 0; i < site.options.gateways; i++) {
            dispatch((i + site.now_ms) % site.options.gateways);
        }
    }
}

void site_measure_afresh(void)
{
    for (int i = 0; i < site.flow_count; i++) {
        struct flow *flow = site.flows[i];

        flow->sent = flow->answered = flow->refused = flow->longest_ms = 0;
        flow->most_running = flow->running;
        flow->total_ms = 0;
    }
    site.peak_kb = 0;
}

int site_peak_mb(void)
{
    return (int)(site.peak_kb / AKA_MB_IN_KB);
}

int site_retired(void)
{
    return site.retired;
}

struct aka_queue *site_queue(void)
{
    return site.queues[0];
}
