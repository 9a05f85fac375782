/* SPDX-License-Identifier: Apache-2.0 */
#include "site.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../unit.h"
#include "aka/digest.h"

#define WORKERS_MAX 150
#define FLOWS_MAX 32
#define QUEUES_MAX 16
#define JOBS_MAX 120000
#define FRESH_KB (2 * AKA_MB_IN_KB)
#define MACHINE_KB (24576 * AKA_MB_IN_KB)
#define BACKEND 9000

struct job {
    struct aka_ticket ticket;
    struct aka_link link; /* among its flow's that wait, or the unused */
    struct aka_link stock_link;
    struct aka_queue *queue;
    struct flow *flow;
    struct job *caller;
    struct script left;
    double computed_ms;
    double queried_ms;
    int sent_ms;
    int turn; /* at the lock or the backend */
    bool is_calling;
    bool has_lock;
    bool has_backend;
};

struct child {
    bool is_alive;
    bool is_old; /* it exits after its request */
    struct job *job;
    int64_t kept_kb;
    int64_t size_kb;
    int64_t peak_kb;
};

static struct job jobs[JOBS_MAX];

static struct {
    struct site_options options;
    struct aka_queue *queues[QUEUES_MAX];
    bool is_woken[QUEUES_MAX];
    int queue_count;
    void *shared; /* the queues' block, and then the slots */
    struct aka_slots slots;
    struct child children[WORKERS_MAX];
    int alive;
    int old; /* of those */
    int busy;
    struct flow *flows[FLOWS_MAX];
    struct aka_link patient[FLOWS_MAX]; /* that wait, and have not given up */
    int flow_count;
    struct aka_link unused;
    struct aka_link listen_queue;
    int job_count;
    int serial;
    int now_ms;
    int spawn_rate;
    int retired;
    int neighbours;
    int foreign_backlog;
    int backend_busy;
    int backend_turns;    /* given out */
    int backend_admitted; /* of those */
    int64_t peak_kb;
    struct site_work work;
    uint64_t seed;
} site;

static aka_us now_us(void)
{
    return UNIT_AT(site.now_ms);
}

static bool is_under_way(const struct job *job)
{
    return job && !job->flow->is_stalled && job->left.first_sleep_ms == 0
           && job->has_lock == job->left.takes_lock
           && job->has_backend == job->left.uses_backend;
}

static bool is_computing(const struct job *job)
{
    return is_under_way(job) && job->computed_ms < job->left.cpu_ms;
}

static bool is_querying(const struct job *job)
{
    return is_under_way(job) && job->computed_ms >= job->left.cpu_ms
           && job->queried_ms < job->left.database_ms;
}

static bool measure(uint32_t slot, struct aka_footprint *footprint)
{
    const struct child *child = &site.children[slot];

    *footprint = (struct aka_footprint){
        .private_kb = child->size_kb,
        .peak_kb = child->peak_kb,
        .released_kb = child->peak_kb - child->size_kb,
        .wants_cpu = is_computing(child->job) && !child->job->has_backend,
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

static int count_runnable(void)
{
    int count = site.neighbours;

    for (int slot = 0; slot < site.options.workers; slot++) {
        const struct job *job = site.children[slot].job;

        count += job && (is_computing(job) || is_querying(job));
    }
    return count;
}

static bool read_load(struct aka_machine_load *load)
{
    *load = (struct aka_machine_load){(uint32_t)count_runnable(),
                                      (uint32_t)site.options.cpus};
    return true;
}

static int read_backlog(uint64_t backend)
{
    return backend == BACKEND ? site.backend_turns - site.backend_admitted
                                    + site.foreign_backlog
                              : -1;
}

static bool is_free(int slot)
{
    return site.children[slot].is_alive && !site.children[slot].job;
}

static void end_child(int slot)
{
    site.old -= site.children[slot].is_old;
    site.children[slot] = (struct child){0};
    site.alive--;
    for (int i = 0; i < site.queue_count; i++) {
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

static void wake(void)
{
    memset(site.is_woken, true, sizeof site.is_woken);
}

static bool has_given_up(const struct job *job)
{
    return job->flow->give_up_ms
           && site.now_ms - job->sent_ms >= job->flow->give_up_ms;
}

static void end_job(struct job *job)
{
    job->flow->open--;
    job->flow->pausing += job->flow->pause_ms > 0;
    if (job->caller) {
        job->caller->is_calling = false;
    }
    aka_unlink(&job->link);
    aka_link_before(site.unused.next, &job->link);
}

static void refuse(struct aka_ticket *ticket)
{
    struct job *job = (struct job *)ticket;

    job->flow->refused++;
    end_job(job);
}

/* A new gateway knows nothing of the children from before a restart. */
static bool find_vacancy(struct aka_vacancy *vacancy)
{
    int slot = 0;
    int children = site.alive - site.old;

    if (site.busy == site.alive) {
        return false;
    }
    while (!is_free(slot)) {
        slot++;
    }
    *vacancy = (struct aka_vacancy){
        .slot = (uint32_t)slot,
        .free = (uint32_t)(site.alive - site.busy),
        .children = (uint32_t)children,
        .will_grow = children < site.options.workers,
    };
    return true;
}

static bool claim(uint32_t slot)
{
    return is_free((int)slot);
}

static bool start(struct aka_ticket *ticket, uint32_t slot)
{
    struct job *job = (struct job *)ticket;
    struct flow *flow = job->flow;

    assert_true(is_free((int)slot));
    aka_unlink(&job->link);
    site.children[slot].job = job;
    site.busy++;
    if (ticket->refusal) {
        job->left = (struct script){0};
    }
    else {
        flow->running++;
        flow->most_running = (int)aka_max(flow->most_running, flow->running);
    }
    job->turn = job->left.uses_backend ? site.backend_turns++ : 0;
    AKA_STORE(&site.slots.slots[slot].backend,
              job->left.uses_backend ? BACKEND : 0);
    return true;
}

static void fork_children(int count)
{
    for (int slot = 0; count > 0 && slot < site.options.workers; slot++) {
        if (!site.children[slot].is_alive) {
            site.children[slot] = (struct child){
                .is_alive = true, .size_kb = FRESH_KB, .peak_kb = FRESH_KB};
            site.alive++;
            for (int i = 0; i < site.queue_count; i++) {
                aka_queue_add_child(site.queues[i], (uint32_t)slot, now_us());
            }
            count--;
        }
    }
}

/* Nobody here chooses texts that collide, so any hash that mixes will do. */
static uint64_t hash(const void *bytes, size_t length,
                     const unsigned char secret[16])
{
    uint64_t digest = aka_digest(AKA_DIGEST_START + secret[0], bytes, length);

    return unit_random(&digest);
}

static void start_generation(void)
{
    static const struct aka_queue_host host = {
        find_vacancy, claim,   start,       refuse,    wake,
        retire,       measure, read_limits, read_load, read_backlog};
    const struct site_options *options = &site.options;

    for (int i = 0; i < options->gateways && !options->is_stock; i++) {
        assert_true(site.queue_count < QUEUES_MAX);
        site.queues[site.queue_count] =
            aka_queue_create(&(struct aka_queue_options){
                .host = &host,
                .shared = site.shared,
                .hasher = {hash, {(unsigned char)options->seed}},
                .slots = site.slots,
                .gateway = (uint32_t)site.queue_count,
                .workers = (uint32_t)options->workers,
                .backlog = (uint32_t)options->backlog,
                .timeout_us = options->timeout_s * AKA_SECOND,
            });
        site.queue_count++;
    }
    site.spawn_rate = 1;
    fork_children(options->is_on_demand ? 5 : options->workers);
}

static size_t shared_bytes(void)
{
    return aka_queue_shared_bytes()
           + aka_slots_bytes((uint32_t)site.options.workers);
}

void site_start(struct site_options options)
{
    site_stop(NULL);
    options.cpus = options.cpus ? options.cpus : 2;
    options.gateways = options.gateways ? options.gateways : 1;
    options.timeout_s = options.timeout_s ? options.timeout_s : 300;
    options.backlog = options.backlog ? options.backlog : 512;
    site.options = options;
    site.seed = options.seed;
    site.shared = mmap(NULL, shared_bytes(), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_true(site.shared != MAP_FAILED);
    site.slots = aka_slots_view((char *)site.shared + aka_queue_shared_bytes(),
                                (uint32_t)options.workers);
    aka_list_init(&site.unused);
    aka_list_init(&site.listen_queue);
    start_generation();
    site_run(1);
}

void site_restart(void)
{
    for (int slot = 0; slot < site.options.workers; slot++) {
        site.children[slot].is_old = site.children[slot].job != NULL;
        if (is_free(slot)) {
            end_child(slot);
        }
    }
    site.old = site.busy;
    start_generation();
}

int site_stop(void **state)
{
    (void)state;
    for (int i = 0; i < site.queue_count; i++) {
        aka_queue_destroy(site.queues[i]);
    }
    if (site.shared) {
        munmap(site.shared, shared_bytes());
    }
    memset(&site, 0, sizeof site);
    return 0;
}

/* Half of them fall on the start of the block, and a quarter on its end, where
 * the most that is not a table lies. */
void site_damage(int words)
{
    size_t count = shared_bytes() / sizeof(uint64_t);

    while (words-- > 0) {
        size_t at = unit_random(&site.seed) % count;
        size_t spans[] = {at % 256, at % 40000, count - 1 - at % 4096, at};

        ((uint64_t *)site.shared)[spans[words % 4]] =
            unit_random(&site.seed) >> unit_random(&site.seed) % 2 * 40;
    }
}

void site_add(struct flow *flow)
{
    assert_true(site.flow_count < FLOWS_MAX);
    aka_list_init(&site.patient[site.flow_count]);
    site.flows[site.flow_count++] = flow;
    flow->id = site.flow_count;
    flow->seed = site.options.seed * FLOWS_MAX + (uint64_t)flow->id;
}

/* Every tenth address is in the same network. */
static struct aka_address address_of(struct flow *flow)
{
    uint64_t host =
        unit_random(&flow->seed) % (uint64_t)aka_max(flow->addresses, 1);

    if (site.options.is_behind_proxy) {
        return (struct aka_address){{[10] = 0xff, 0xff, 10, 0, 0, 1}};
    }
    return (struct aka_address){{[10] = 0xff,
                                 0xff,
                                 (uint8_t)flow->id,
                                 (uint8_t)(host / 10 >> 8),
                                 (uint8_t)(host / 10),
                                 (uint8_t)(host % 10)}};
}

static struct aka_str write_target(struct flow *flow, char *target)
{
    size_t length = 0;

    for (const char *c = flow->path; *c; c++) {
        uint64_t word = *c == '~' ? unit_random(&flow->seed) % flow->words
                                  : (uint64_t)site.serial;

        if (*c != '*' && *c != '~') {
            target[length++] = *c;
            continue;
        }
        do {
            target[length++] = (char)('a' + word % 26);
        } while (word /= 26);
    }
    return (struct aka_str){target, length};
}

/* It is drawn when it is sent, so that stock gets the same requests. */
static struct script draw_script(struct flow *flow)
{
    struct script script = flow->script;
    double spread = (script.spread_percent ? script.spread_percent : 2) / 100.0;
    double times = 1 + spread * (2 * unit_uniform(&flow->seed) - 1);

    script.sleep_ms = (int)(script.sleep_ms * times + 0.5);
    script.cpu_ms = (int)(script.cpu_ms * times + 0.5);
    script.database_ms = (int)(script.database_ms * times + 0.5);
    return script;
}

static struct job *new_job(void)
{
    struct aka_link *link = site.unused.next;

    if (aka_list_is_empty(&site.unused)) {
        assert_true(site.job_count < JOBS_MAX);
        return &jobs[site.job_count++];
    }
    aka_unlink(link);
    return AKA_CONTAINER_OF(link, struct job, link);
}

static void send_request(struct flow *flow, struct job *caller)
{
    struct job *job = new_job();
    const char *method = flow->is_post ? "POST" : "GET";
    const char *host = flow->host ? flow->host : "example.com";
    const char *agent = flow->agent ? flow->agent : "Mozilla/5.0";
    char target[128];
    struct aka_arrival arrival = {
        .request = {.method = {method, strlen(method)},
                    .host = {host, strlen(host)},
                    .target = write_target(flow, target)},
        .agent = {agent, strlen(agent)},
        .rule = flow->rule,
        .connection = flow->is_http2 ? (uint64_t)flow->id : 0,
        .is_local = flow->is_local,
        .arrived_us = now_us(),
    };
    int gateway = flow->is_http2 ? 0 : (int)(unit_random(&site.seed) % 12);

    arrival.request.client = address_of(flow);
    *job = (struct job){.flow = flow,
                        .caller = caller,
                        .left = draw_script(flow),
                        .sent_ms = site.now_ms};
    aka_link_before(&site.patient[flow->id - 1], &job->link);
    site.serial++;
    flow->sent++;
    flow->open++;
    if (site.options.is_stock) {
        aka_link_before(&site.listen_queue, &job->stock_link);
        return;
    }
    gateway = flow->gateway ? flow->gateway - 1 : gateway;
    gateway = site.queue_count - 1 - gateway % site.options.gateways;
    job->queue = site.queues[gateway];
    site.is_woken[gateway] = true;
    aka_queue_add(job->queue, &job->ticket, &arrival, now_us());
}

void site_burst(struct flow *flow, int count)
{
    while (count-- > 0) {
        send_request(flow, NULL);
    }
}

static void count_answer(const struct job *job)
{
    struct flow *flow = job->flow;
    int ms = site.now_ms - job->sent_ms;

    flow->running--;
    flow->ended++;
    if (has_given_up(job)) {
        return;
    }
    flow->answered++;
    flow->total_ms += ms;
    flow->longest_ms = (int)aka_max(flow->longest_ms, ms);
    flow->steps[aka_min(ms / SITE_STEP_MS, SITE_STEPS - 1)]++;
    if (flow->then) {
        send_request(flow->then, NULL);
    }
}

/* The child wakes every gateway that has requests. */
static void finish_job(struct child *child)
{
    struct job *job = child->job;

    if (job->left.keeps_memory) {
        child->kept_kb = child->size_kb - FRESH_KB;
    }
    child->size_kb = FRESH_KB + child->kept_kb;
    child->job = NULL;
    site.busy--;
    site.backend_busy -= job->has_backend;
    job->flow->is_locked &= !job->has_lock;
    if (job->queue) {
        aka_queue_finish(job->queue, &job->ticket, now_us());
    }
    wake();
    if (job->ticket.refusal) {
        job->flow->refused++;
    }
    else {
        count_answer(job);
    }
    end_job(job);
    if (child->is_old) {
        end_child((int)(child - site.children));
    }
}

static void compute(struct child *child, double cpu_share)
{
    struct job *job = child->job;
    int64_t all_kb = job->left.mb * AKA_MB_IN_KB;

    job->computed_ms += cpu_share;
    child->size_kb =
        FRESH_KB
        + aka_clamp(
            (int64_t)((double)all_kb * job->computed_ms / job->left.cpu_ms),
            child->kept_kb, aka_max(all_kb, child->kept_kb));
    child->peak_kb = aka_max(child->peak_kb, child->size_kb);
}

/* Returns whether it has its lock and its worker at the backend. */
static bool acquire(struct job *job)
{
    if (job->left.takes_lock && !job->has_lock && !job->flow->is_locked) {
        job->has_lock = job->flow->is_locked = true;
    }
    if (job->left.uses_backend && job->turn == site.backend_admitted
        && site.backend_busy < site.options.backend_workers) {
        job->has_backend = true;
        site.backend_busy++;
        site.backend_admitted++;
    }
    return job->has_lock == job->left.takes_lock
           && job->has_backend == job->left.uses_backend;
}

static void work(struct child *child, double cpu_share)
{
    struct job *job = child->job;

    if (is_computing(job) || is_querying(job)) {
        site.work.cpu_s += cpu_share / 1000;
        site.work.worker_s += cpu_share / 1000;
    }
    else if (job->has_backend == job->left.uses_backend) {
        site.work.worker_s += 1.0 / 1000;
    }
    if (!acquire(job) || (job->flow->is_stalled && !job->ticket.refusal)) {
        return;
    }
    if (job->left.first_sleep_ms > 0) {
        job->left.first_sleep_ms--;
    }
    else if (job->computed_ms < job->left.cpu_ms) {
        compute(child, cpu_share);
    }
    else if (job->queried_ms < job->left.database_ms) {
        job->queried_ms += cpu_share;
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
    double cpu_share = site.options.cpus
                       / (double)aka_max(count_runnable(), site.options.cpus);
    int64_t total_kb = 0;

    for (int slot = 0; slot < site.options.workers; slot++) {
        total_kb += site.children[slot].size_kb;
        if (site.children[slot].job) {
            work(&site.children[slot], cpu_share);
        }
    }
    site.peak_kb = aka_max(site.peak_kb, total_kb);
}

/* As prefork's parent does once a second. */
static void maintain_pool(void)
{
    int spares = site.alive - site.busy;

    if (!site.options.is_on_demand || spares < 5) {
        fork_children(site.options.is_on_demand ? site.spawn_rate
                                                : WORKERS_MAX);
        site.spawn_rate = (int)aka_min((int64_t)2 * site.spawn_rate, 32);
        wake();
        return;
    }
    site.spawn_rate = 1;
    for (int slot = site.options.workers - 1; spares > 10; slot--) {
        if (is_free(slot)) {
            end_child(slot);
            return;
        }
    }
}

static void run_clients(struct flow *flow)
{
    struct aka_link *patient = &site.patient[flow->id - 1];

    if (flow->pausing > 0
        && unit_uniform(&flow->seed) * flow->pause_ms < flow->pausing) {
        flow->pausing--;
    }
    site_burst(flow, flow->clients - flow->open - flow->pausing);
    if ((flow->period_ms && site.now_ms % flow->period_ms == 0)
        || (flow->rate > 0 && unit_uniform(&flow->seed) * 1000 < flow->rate)) {
        send_request(flow, NULL);
    }
    while (!aka_list_is_empty(patient)) {
        struct job *job = AKA_CONTAINER_OF(patient->next, struct job, link);

        if (!has_given_up(job)) {
            break;
        }
        aka_unlink(&job->link);
        if (job->queue) {
            aka_queue_mark_gone(job->queue, &job->ticket, now_us());
        }
    }
}

/* Gateways race for a child, so each is the first in turn. One that is woken by
 * another runs in the same millisecond. */
static void dispatch(void)
{
    struct aka_vacancy vacancy;

    for (int n = 0; n < 3 * site.queue_count; n++) {
        int i = (n + site.now_ms) % site.queue_count;

        if (site.is_woken[i] || now_us() >= aka_queue_due_us(site.queues[i])) {
            site.is_woken[i] = false;
            aka_queue_dispatch(site.queues[i], now_us());
        }
    }
    while (!aka_list_is_empty(&site.listen_queue) && find_vacancy(&vacancy)) {
        struct job *job =
            AKA_CONTAINER_OF(site.listen_queue.next, struct job, stock_link);

        aka_unlink(&job->stock_link);
        start(&job->ticket, vacancy.slot);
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
        dispatch();
    }
}

void site_set_neighbours(int count)
{
    site.neighbours = count;
}

void site_set_foreign_backlog(int count)
{
    site.foreign_backlog = count;
}

void site_measure_afresh(void)
{
    for (int i = 0; i < site.flow_count; i++) {
        struct flow *flow = site.flows[i];

        flow->sent = flow->open;
        flow->answered = flow->ended = flow->refused = flow->longest_ms = 0;
        flow->most_running = flow->running;
        flow->total_ms = 0;
        memset(flow->steps, 0, sizeof flow->steps);
    }
    site.peak_kb = 0;
    site.work = (struct site_work){0};
}

struct site_work site_work(void)
{
    return site.work;
}

int flow_percentile_ms(const struct flow *flow, int percent)
{
    int count = 0;

    for (int step = 0; step < SITE_STEPS; step++) {
        count += flow->steps[step];
        if (count > 0 && count * 100 >= flow->sent * percent) {
            return (step + 1) * SITE_STEP_MS;
        }
    }
    return INT32_MAX;
}

int site_peak_mb(void)
{
    return (int)(site.peak_kb / AKA_MB_IN_KB);
}

int site_children(void)
{
    return site.alive;
}

int site_retired(void)
{
    return site.retired;
}

struct aka_queue *site_queue(void)
{
    return site.queues[0];
}
