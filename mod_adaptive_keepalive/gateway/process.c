/* SPDX-License-Identifier: Apache-2.0 */
/* A gateway from its fork to its exit. */
#include "gateway/process.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ap_mpm.h>
#include <http_main.h>
#include <mpm_common.h>

#include "common/child.h"
#include "common/hooks.h"
#include "gateway/files.h"

/* What it asks for. httpd's own limit is set for processes with one client. */
#define DESCRIPTORS_WANTED 262144U

/* For what libraries open in passing: a session cache, a responder, a log. */
#define DESCRIPTORS_SPARE 16U

/* Under mpm_itk a child has no channel for a moment after each request. */
#define CHILDLESS_US (2 * AKA_SECOND)

/* _LINUX_CAPABILITY_VERSION_3, whose header not every libc has. */
#define CAPABILITY_VERSION 0x20080522U

struct aka_gateway aka_gateway;

static const struct aka_slots *const slots = &aka_gateways.slots;

static void set_signals(void)
{
    sigset_t none;

    ap_fatal_signal_child_setup(ap_server_conf);
    signal(SIGTERM, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(AP_SIG_GRACEFUL, SIG_IGN);
    signal(AP_SIG_GRACEFUL_STOP, SIG_IGN);
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

static uint32_t raise_descriptor_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_max < DESCRIPTORS_WANTED) {
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){DESCRIPTORS_WANTED, DESCRIPTORS_WANTED});
        getrlimit(RLIMIT_NOFILE, &limit);
    }
    limit.rlim_cur = limit.rlim_max < DESCRIPTORS_WANTED ? limit.rlim_max
                                                         : DESCRIPTORS_WANTED;
    setrlimit(RLIMIT_NOFILE, &limit);
    return (uint32_t)limit.rlim_cur;
}

/* Each child has a channel and a footprint, and may be passing a file. There is
 * no point in a gateway that holds fewer connections than the children could.
 */
static bool budget_descriptors(uint32_t limit)
{
    int64_t left =
        (int64_t)limit - DESCRIPTORS_SPARE - 3L * aka_gateways.workers;

    for (int fd = 0; fd <= aka_gateways.demand; fd++) {
        left -= fcntl(fd, F_GETFD) >= 0;
    }
    aka_gateway.descriptors_max = (uint32_t)aka_max(left, 0);
    return left >= aka_gateways.workers;
}

/* mpm_itk leaves a child the capabilities to change its user. And whatever
 * CoreDumpDirectory says, no script may read or steer this process. */
static bool drop_privileges(void)
{
    uint32_t header[2] = {CAPABILITY_VERSION, 0};
    uint32_t none[6] = {0};

    if (ap_run_drop_privileges(aka_gateway.pool, ap_server_conf) != OK) {
        return false;
    }
    if (geteuid() != 0) {
        syscall(SYS_capset, header, none);
    }
    return prctl(PR_SET_DUMPABLE, 0) == 0;
}

static void on_bell(struct aka_source *source, uint32_t events)
{
    /* It only ends the wait. Each turn looks at all that it may stand for. */
    (void)source;
    (void)events;
}

static int set_up(int door)
{
    static struct aka_source bell = {.on_event = on_bell};
    uint32_t limit = raise_descriptor_limit();
    apr_allocator_t *allocator;

    apr_allocator_create(&allocator);
    apr_allocator_max_free_set(allocator, ap_max_mem_free);
    apr_pool_create_ex(&aka_gateway.pool, ap_server_conf->process->pconf, NULL,
                       allocator);
    aka_gateway.buckets = apr_bucket_alloc_create(aka_gateway.pool);
    if (!budget_descriptors(limit)) {
        return AKA_NO_DESCRIPTORS;
    }
    if (!drop_privileges()) {
        return AKA_NO_PRIVILEGES;
    }
    aka_hooks_child_init_only(aka_gateway.pool, AKA_SSL_MODULE);
    aka_child_join();

    aka_accept_start();
    return aka_loop_start(limit) && aka_dispatch_start() && aka_files_start()
                   && aka_channels_start(door)
                   && aka_loop_watch(&bell, aka_gateways.bell,
                                     EPOLLIN | EPOLLET)
               ? 0
               : AKA_NO_RESOURCES;
}

/* Children look at the count as they come free. Those with an idle direct
 * connection wait on the descriptor. Returns whether the queue is new. */
static bool show_queue(void)
{
    static bool has_shown_demand;
    static uint32_t shown = UINT32_MAX;
    uint32_t queued = aka_gateway.in_state[AKA_HELD_QUEUED];
    bool is_new = shown == 0 && queued > 0;
    bool has_demand = queued > 0 && aka_gateway.direct > 0;
    eventfd_t unused;

    if (queued != shown) {
        aka_slots_set_queued(slots, aka_gateway.seat, queued);
        shown = queued;
    }
    if (has_demand && !has_shown_demand) {
        eventfd_write(aka_gateways.demand, 1);
    }
    else if (!has_demand && has_shown_demand) {
        eventfd_read(aka_gateways.demand, &unused);
    }
    has_shown_demand = has_demand;
    return is_new;
}

static void beat(void)
{
    AKA_STORE(&slots->head->seats[aka_gateway.seat].beat_us, aka_loop_now_us);
    aka_report_beat();
    if (aka_accept_is_open()) {
        aka_channels_check();
    }
}

/* Each connection that may still bring a request keeps an old child, as on
 * stock, but half the pool is left to the new configuration. At a stop, the
 * parent ends us when its last child has gone. */
static void drain(void)
{
    static aka_us had_child_us;
    const uint32_t *in_state = aka_gateway.in_state;
    int64_t may_ask = in_state[AKA_HELD_OPENING] + in_state[AKA_HELD_HANDSHAKE]
                      + in_state[AKA_HELD_IDLE] + in_state[AKA_HELD_READING];
    int64_t keep = in_state[AKA_HELD_QUEUED]
                   + aka_min(may_ask, (aka_gateways.workers + 1) / 2);

    if (aka_slots_phase(slots) == AKA_PHASE_STOPPING) {
        keep = aka_max(keep, 1);
    }
    aka_channels_dismiss((uint32_t)keep);
    aka_turn_let_go();
    if (aka_channels_count() > 0 || had_child_us == 0) {
        had_child_us = aka_loop_now_us;
    }
    else if (aka_loop_now_us - had_child_us > CHILDLESS_US) {
        aka_dispatch_abandon();
    }
}

static void run(pid_t parent)
{
    aka_us beat_us = 0;

    for (;;) {
        if (aka_loop_now_us >= beat_us) {
            beat_us = aka_loop_now_us + AKA_BEAT_US;
            beat();
            if (getppid() != parent) {
                aka_slots_stop(slots);
            }
        }
        if (!aka_gateway_is_draining()) {
            aka_accept_review();
        }
        else if (aka_accept_stop(), aka_gateway.held > 0) {
            drain();
        }
        else {
            return;
        }
        aka_dispatch_run();
        /* A child that came free just before that has not rung. */
        if (show_queue()) {
            aka_dispatch_run();
            show_queue();
        }
        aka_loop_turn(aka_min(beat_us, aka_dispatch_due_us()));
    }
}

int aka_gateway_main(uint32_t seat, int door)
{
    pid_t parent = getppid();
    int failure;

    prctl(PR_SET_NAME, "aka-gateway");
    set_signals();
    aka_gateway.seat = seat;
    for (uint32_t each = 0; each < slots->seats; each++) {
        aka_close(&aka_gateways.doors[each]);
    }
    failure = set_up(door);
    if (failure == 0) {
        run(parent);
        aka_channels_stop();
        show_queue();
        beat();
    }
    return failure;
}
