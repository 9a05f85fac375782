/* SPDX-License-Identifier: Apache-2.0 */
/* A gateway from its fork to its exit. */
#include "gateway/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ap_mpm.h>
#include <http_main.h>
#include <mpm_common.h>

#include "common/child.h"
#include "common/hooks.h"
#include "gateway/accept.h"
#include "gateway/allowance.h"
#include "gateway/handshake.h"
#include "gateway/http1.h"
#include "gateway/http2.h"
#include "gateway/notices.h"
#include "gateway/report.h"
#include "gateway/stream.h"

/* What it asks for. httpd's own limit is set for processes with one client. */
#define DESCRIPTORS_WANTED 262144U

/* For what libraries open in passing: a session cache, a responder, a log. */
#define DESCRIPTORS_SPARE 16U

/* Under mpm_itk a child has no channel for a moment after each request. */
#define CHILDLESS_US (2 * AKA_SECOND)

/* httpd loads this module again within this time of a restart, or not at all.
 * Before that, it may wait 3 s for a piped logger to end. */
#define RELOAD_US (5 * AKA_SECOND)

/* _LINUX_CAPABILITY_VERSION_3, whose header not every libc has. */
#define CAPABILITY_VERSION 0x20080522U

static const struct aka_slots *const slots = &aka_gateways.slots;

/* They wait for the event loop, which has something to log first. */
static sigset_t ending_signals;

static void set_signals(void)
{
    ap_fatal_signal_child_setup(ap_server_conf);
    signal(SIGTERM, SIG_DFL);
    signal(SIGHUP, SIG_DFL);
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(AP_SIG_GRACEFUL, SIG_IGN);
    signal(AP_SIG_GRACEFUL_STOP, SIG_IGN);
    sigemptyset(&ending_signals);
    sigaddset(&ending_signals, SIGTERM);
    sigaddset(&ending_signals, SIGHUP);
    pthread_sigmask(SIG_SETMASK, &ending_signals, NULL);
}

/* The signal is still pending, and ends the process once it is unblocked. */
static void on_ending_signal(struct aka_source *source, uint32_t events)
{
    (void)source;
    (void)events;
    aka_notices_stop();
    aka_streams_cut_off();
    pthread_sigmask(SIG_UNBLOCK, &ending_signals, NULL);
}

static bool watch_signals(void)
{
    static struct aka_source source = {.on_event = on_ending_signal};

    return aka_loop_watch(&source, signalfd(-1, &ending_signals, SFD_CLOEXEC),
                          EPOLLIN);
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
static bool budget_descriptors(uint32_t limit, int highest_fd)
{
    int64_t left =
        (int64_t)limit - DESCRIPTORS_SPARE - 3L * aka_gateways.workers;

    for (int fd = 0; fd <= highest_fd; fd++) {
        left -= fcntl(fd, F_GETFD) >= 0;
    }
    aka_allowance_set_descriptors(left);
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

static void on_wakeup(struct aka_source *source, uint32_t events)
{
    /* It only ends the wait. Each iteration looks at all that it may stand for.
     */
    (void)source;
    (void)events;
}

static int set_up(int join_socket)
{
    static const struct aka_protocol *const protocols[] = {&aka_http1,
                                                           &aka_http2, NULL};
    static struct aka_source wakeup = {.on_event = on_wakeup};
    uint32_t limit = raise_descriptor_limit();
    apr_allocator_t *allocator;

    apr_allocator_create(&allocator);
    apr_allocator_max_free_set(allocator, ap_max_mem_free);
    apr_pool_create_ex(&aka_gateway.pool, ap_server_conf->process->pconf, NULL,
                       allocator);
    if (!budget_descriptors(limit, join_socket)) {
        return AKA_NO_DESCRIPTORS;
    }
    if (!drop_privileges()) {
        return AKA_NO_PRIVILEGES;
    }
    /* This closes the read ends of piped logs. Whoever kept one would make
     * every writer hang once the logger has gone. */
    ap_logs_child_init(aka_gateway.pool, ap_server_conf);
    aka_hooks_child_init_only(aka_gateway.pool, AKA_SSL_MODULE);
    aka_child_join();

    aka_connections_start(protocols);
    aka_accept_start();
    return aka_loop_start() && watch_signals() && aka_notices_start()
                   && aka_dispatch_start() && aka_files_start()
                   && aka_handshakes_start() && aka_pool_start(join_socket)
                   && aka_loop_watch(&wakeup, aka_gateways.wakeup,
                                     EPOLLIN | EPOLLET)
               ? 0
               : AKA_NO_RESOURCES;
}

/* Children look at the count as they come free. Those with an idle direct
 * connection wait on a descriptor. Returns whether the queue is new. */
static bool show_queue(void)
{
    static uint32_t shown = UINT32_MAX;
    uint32_t queued = aka_streams_in(AKA_STREAM_QUEUED);
    bool is_new = shown == 0 && queued > 0;

    if (queued != shown) {
        aka_slots_set_tally(slots, aka_gateway.index, AKA_TALLY_QUEUED, queued);
        shown = queued;
    }
    aka_gateway_set_demand(aka_gateway.index,
                           queued > 0 && aka_connections_direct() > 0);
    return is_new;
}

static void dispatch(void)
{
    bool are_workers_wanted = aka_dispatch_run();

    /* A child that came free just before that has not woken us. */
    if (show_queue()) {
        are_workers_wanted = aka_dispatch_run();
        show_queue();
    }
    if (are_workers_wanted || aka_gateway_is_draining()) {
        aka_streams_let_go();
    }
}

static void beat(void)
{
    AKA_STORE(&slots->head->gateways[aka_gateway.index].beat_us,
              aka_loop_now_us);
    aka_report_beat();
    aka_allowance_trim();
    aka_handshakes_review();
    if (aka_accept_is_open()) {
        aka_pool_check();
    }
}

/* Until a later generation is known to take our requests, each connection that
 * may still bring one keeps an old child, as on stock. Half the pool is left to
 * the new configuration. One always stays, since at a stop the parent ends us
 * when its last child has gone. */
static void release_children(void)
{
    static aka_us had_child_us;
    int64_t may_ask =
        (int64_t)aka_connections_count() - aka_connections_in(AKA_HELD_CLOSING)
        - aka_connections_in(AKA_HELD_LINGERING)
        - aka_streams_in(AKA_STREAM_QUEUED) - aka_streams_in(AKA_STREAM_RUNNING)
        - aka_streams_in(AKA_STREAM_FINISHED);
    int64_t keep = aka_streams_in(AKA_STREAM_QUEUED)
                   + aka_clamp(may_ask, 1, (aka_gateways.workers + 1) / 2);

    /* Each request uses one up, and other gateways count on the same ones. */
    if (aka_gateways.has_single_use_children) {
        keep = aka_gateways.workers;
    }
    aka_pool_dismiss((uint32_t)keep);
    if (aka_pool_count() > 0 || had_child_us == 0
        || !aka_generations_have_ended(slots->head)) {
        had_child_us = aka_loop_now_us;
    }
    else if (aka_loop_now_us - had_child_us > CHILDLESS_US) {
        aka_dispatch_abandon();
    }
}

/* Follows restarts and stops, of this generation and of later ones. */
static void follow_phase(bool has_parent)
{
    static uint32_t seen_age;
    static enum aka_phase seen_phase;
    static aka_us seen_us;
    uint32_t age = aka_generation_age(slots->head, aka_gateways.generation);
    enum aka_phase phase = aka_generation_latest_phase(slots->head);

    if (age != seen_age || phase != seen_phase) {
        seen_age = age;
        seen_phase = phase;
        seen_us = aka_loop_now_us;
        aka_connections_wake();
    }
    if (!has_parent
        || (phase == AKA_PHASE_RESTARTING
            && aka_loop_now_us - seen_us > RELOAD_US)) {
        aka_generation_move(slots->head, aka_gateways.generation + age,
                            AKA_PHASE_DRAINING);
    }
    if (phase != AKA_PHASE_RUNNING) {
        release_children();
    }
}

static bool has_work(void)
{
    return aka_connections_count() > 0
           || aka_streams_in(AKA_STREAM_RUNNING) > 0;
}

static void run(pid_t parent)
{
    aka_us beat_us = 0;
    bool has_parent = true;
    bool has_had_child = false;

    for (;;) {
        if (aka_loop_now_us >= beat_us) {
            beat_us = aka_loop_now_us + AKA_BEAT_US;
            has_parent = getppid() == parent;
            beat();
        }
        has_had_child |= aka_pool_count() > 0;
        aka_connections_review();
        aka_streams_review();
        if (!aka_gateway_is_draining()) {
            aka_accept_review(has_had_child);
        }
        else if (aka_accept_stop(), !has_work()) {
            return;
        }
        follow_phase(has_parent);
        dispatch();
        aka_loop_run_once(aka_min(beat_us, aka_dispatch_due_us()));
    }
}

int aka_gateway_main(pid_t parent, uint32_t index, int join_socket)
{
    int failure;

    prctl(PR_SET_NAME, "aka-gateway");
    set_signals();
    aka_gateway.index = index;
    for (uint32_t i = 0; i < aka_gateways.count; i++) {
        aka_close(&aka_gateways.all[i].join_socket);
    }
    failure = set_up(join_socket);
    if (failure == 0) {
        run(parent);
        aka_pool_stop();
        show_queue();
        beat();
    }
    return failure;
}
