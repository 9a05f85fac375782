/* SPDX-License-Identifier: Apache-2.0 */
/* The parent starts the gateways of each configuration, replaces one that dies,
 * and tells them when to go. They have no place in the scoreboard. */
#include "gateway/process.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ap_listen.h>
#include <ap_mpm.h>
#include <apr_strings.h>
#include <http_core.h>
#include <http_main.h>
#include <mpm_common.h>
#include <scoreboard.h>
#include <unixd.h>

#include "aka/os/clock.h"
#include "aka/state/gateway_report.h"
#include "child/wakeup.h"
#include "common/channel.h"
#include "common/child.h"
#include "common/endpoint.h"
#include "gateway/budget.h"
#include "gateway/generation.h"

#define RETAINED_KEY "mod_adaptive_keepalive.gateways"

/* A gateway's share of a TLS request's work is about a quarter. */
#define CPUS_PER_GATEWAY 4

/* Of one generation, beside its standby. */
#define ACTIVE_MAX 16

/* One that dies this often in a row before its first beat cannot run here. */
#define FALSE_STARTS_MAX 3

/* When all are silent this long, the standby makes way for a new one. */
#define ALL_STALLED_US (5 * AKA_SECOND)

/* One that is silent for Timeout, and at least this long, is ended. */
#define HUNG_MIN_US (60 * AKA_SECOND)

/* How long children are given to exit once they have been replaced, and how
 * long while several that have no request are still there. */
#define OLD_CHILDREN_US (30 * AKA_MS)
#define IDLE_CHILDREN_US AKA_SECOND

/* How long gateways are given to log the downloads that a stop cuts short. */
#define TERMINATE_US AKA_SECOND

/* Of all configurations, for as long as downloads keep the old ones. */
#define PROCESSES_MAX 1024

static const struct aka_slots *const slots = &aka_gateways.slots;

/* It outlives the module, as old gateways do. */
static apr_proc_t *processes;

static struct {
    apr_pool_t *pconf;
    pid_t parent;
    bool is_forking_gateway;
    bool is_forking_daemon;

    /* This generation's, in the order of `aka_gateways.all`. */
    int join_sockets[ACTIVE_MAX + 1]; /* their inner ends */
    struct gateway {
        apr_proc_t *process;
        aka_us started_us;
        int false_starts;
    } gateways[ACTIVE_MAX + 1];
} supervisor;

static void close_join_sockets(void)
{
    for (uint32_t i = 0; i < aka_gateways.own_count; i++) {
        aka_close(&supervisor.join_sockets[i]);
    }
}

/* prefork marks a child's slot just before it forks, and notes its pid after.
 */
static bool is_starting_child(void)
{
    uint32_t count =
        aka_gateways.are_on && ap_exists_scoreboard_image() ? slots->count : 0;

    for (uint32_t slot = 0; slot < count; slot++) {
        if (ap_scoreboard_image->servers[slot][0].status == SERVER_STARTING
            && ap_scoreboard_image->parent[slot].pid == 0) {
            return true;
        }
    }
    return false;
}

/* The first start forks too, to leave its terminal, but has no sockets yet. */
static void before_fork(void)
{
    supervisor.is_forking_daemon = getpid() == supervisor.parent
                                   && !supervisor.is_forking_gateway
                                   && !is_starting_child();
}

/* Whoever has a join socket's inner end can speak for clients, and whoever has
 * an outer end can ask for their requests. Another module's daemon, which may
 * run as a tenant, gets neither. */
static void after_fork(void)
{
    if (!supervisor.is_forking_gateway) {
        close_join_sockets();
        aka_generation_close_notices();
    }
    if (supervisor.is_forking_daemon) {
        aka_generation_close_sockets();
    }
}

/* APR remembers the mode, and the next configuration sets it by that. */
static void set_listeners_blocking(bool is_blocking)
{
    for (ap_listen_rec *each = ap_listeners; each; each = each->next) {
        apr_socket_opt_set(each->sd, APR_SO_NONBLOCK, !is_blocking);
    }
    for (size_t i = 0; i < aka_gateways.listener_count; i++) {
        fcntl(aka_gateways.listeners[i], F_SETFL, is_blocking ? 0 : O_NONBLOCK);
    }
}

static void give_up(int error, const char *reason)
{
    ap_log_error(APLOG_MARK, APLOG_WARNING, APR_FROM_OS_ERROR(error),
                 ap_server_conf,
                 "AKA0051: the gateway cannot run, so all connections go "
                 "direct: %s",
                 reason);
    aka_gateway_report_status(aka_module_state(), AKA_GATEWAY_FAILED);
    aka_budget_describe(false);
    aka_gateways.are_on = false;
    close_join_sockets();
    aka_generation_end_all();
    set_listeners_blocking(!ap_listeners->next);
    aka_child_prepare_listeners(supervisor.pconf);
}

static void on_process(int reason, void *data, int status);

static void watch(apr_proc_t *process)
{
    apr_proc_other_child_register(process, on_process, process, NULL,
                                  supervisor.pconf);
}

static void start(uint32_t i)
{
    struct gateway *own = &supervisor.gateways[i];
    uint32_t index = aka_gateways.all[i].index;
    apr_proc_t *process = processes;
    pid_t pid = -1;

    while (process->pid != 0 && process < &processes[PROCESSES_MAX - 1]) {
        process++;
    }
    own->started_us = aka_now_us();
    supervisor.is_forking_gateway = true;
    if (process->pid == 0 && (pid = fork()) == 0) {
        int join_socket = supervisor.join_sockets[i];

        supervisor.join_sockets[i] = -1;
        close_join_sockets();
        _exit(aka_gateway_main(supervisor.parent, index, join_socket));
    }
    supervisor.is_forking_gateway = false;
    if (pid > 0) {
        process->pid = pid;
        own->process = process;
        aka_generation_set_pid(index, pid);
        watch(process);
    }
}

static const char *failure_of(int status)
{
    switch (WIFEXITED(status) ? WEXITSTATUS(status) : 0) {
    case AKA_NO_PRIVILEGES:
        return "it cannot give up its privileges";
    case AKA_NO_DESCRIPTORS:
        return "the limit on open files is under four for each worker";
    case AKA_NO_RESOURCES:
        return "it cannot set up its event loop";
    default:
        return NULL;
    }
}

static void replace(uint32_t i, pid_t pid, int status)
{
    struct gateway *own = &supervisor.gateways[i];
    bool has_run =
        AKA_LOAD(&slots->head->gateways[aka_gateways.all[i].index].beat_us)
        > own->started_us;

    own->false_starts = has_run ? 0 : own->false_starts + 1;
    if (failure_of(status) || own->false_starts >= FALSE_STARTS_MAX) {
        give_up(0, failure_of(status) ? failure_of(status)
                                      : "it dies as soon as it starts");
        return;
    }
    ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                 "AKA0052: gateway %d has died with its connections, and is "
                 "being replaced",
                 (int)pid);
    aka_gateway_report_restart(aka_module_state());
    start(i);
}

static bool is_running(void)
{
    return aka_gateways.are_on && !aka_child_is_stopping();
}

static void on_process(int reason, void *data, int status)
{
    apr_proc_t *process = data;
    pid_t pid = process->pid;

    if (reason != APR_OC_REASON_DEATH && reason != APR_OC_REASON_LOST) {
        return;
    }
    apr_proc_other_child_unregister(process);
    process->pid = 0;
    aka_generation_forget(pid);
    for (uint32_t i = 0; i < aka_gateways.own_count; i++) {
        if (supervisor.gateways[i].process != process) {
            continue;
        }
        supervisor.gateways[i].process = NULL;
        /* Only a stop ends one in good order. If we know of none, a child has
         * written to the table what it should not. */
        if (is_running() && aka_gateways_phase() != AKA_PHASE_RUNNING) {
            give_up(0, "it has been told to stop");
        }
        else if (is_running()) {
            replace(i, pid, status);
        }
        return;
    }
}

/* About every ten seconds. By Timeout, a stalled gateway's clients would have
 * been given up on anyway. */
static int monitor(apr_pool_t *p, server_rec *s)
{
    aka_us least_us = AKA_NEVER;

    (void)p;
    for (uint32_t i = 0; is_running() && i < aka_gateways.count; i++) {
        pid_t pid = aka_generation_pid(aka_gateways.all[i].index);
        aka_us now_us = aka_now_us();
        aka_us silence_us =
            aka_gateway_silence_us(aka_gateways.all[i].index, now_us);

        if (i < aka_gateways.own_count) {
            silence_us =
                aka_min(silence_us, now_us - supervisor.gateways[i].started_us);
        }
        least_us = aka_min(least_us, silence_us);
        if (pid == 0) {
            start(i);
        }
        else if (silence_us > aka_max(s->timeout, HUNG_MIN_US)
                 || (i + 1 == aka_gateways.own_count
                     && least_us > ALL_STALLED_US)) {
            ap_log_error(APLOG_MARK, APLOG_WARNING, 0, s,
                         "AKA0053: gateway %d has hung for %d s, and is ended",
                         (int)pid, (int)(silence_us / AKA_SECOND));
            kill(pid, SIGKILL);
        }
    }
    return DECLINED;
}

static void on_child(server_rec *s, pid_t pid, ap_generation_t generation,
                     int slot, mpm_child_status status)
{
    (void)s;
    (void)pid;
    (void)generation;
    if (is_running() && status == MPM_CHILD_EXITED
        && (uint32_t)slot < slots->count) {
        aka_slots_take(slots, (uint32_t)slot);
        atomic_store(&slots->slots[slot].pid, 0);
        atomic_store(&slots->slots[slot].stays, 0);
    }
}

/* Reaps one that has exited, and frees its place. */
static bool is_alive(apr_proc_t *process)
{
    if (process->pid > 0 && waitpid(process->pid, NULL, WNOHANG) != 0) {
        process->pid = 0;
    }
    return process->pid > 0;
}

/* One that is frozen would not heed the signal, and would keep the ports. */
static void end_all(void)
{
    aka_us until_us = aka_now_us() + TERMINATE_US;

    for (size_t i = 0; i < PROCESSES_MAX; i++) {
        if (is_alive(&processes[i])) {
            kill(processes[i].pid, SIGTERM);
        }
    }
    for (size_t i = 0; i < PROCESSES_MAX; i++) {
        while (is_alive(&processes[i]) && aka_now_us() < until_us) {
            apr_sleep(AKA_MS);
        }
        if (is_alive(&processes[i])) {
            kill(processes[i].pid, SIGKILL);
            waitpid(processes[i].pid, NULL, 0);
        }
        processes[i].pid = 0;
    }
}

static apr_status_t end_configuration(void *unused)
{
    const ap_unixd_mpm_retained_data *mpm = ap_unixd_mpm_get_retained_data();

    (void)unused;
    if (getpid() != supervisor.parent) {
        return APR_SUCCESS;
    }
    if (aka_gateways.are_on) {
        aka_gateways_move(AKA_PHASE_RESTARTING);
        close_join_sockets();
    }
    if (!mpm->restart_pending || mpm->is_ungraceful) {
        end_all();
        aka_generation_end_all();
    }
    aka_gateways = (struct aka_gateways){0};
    memset(&supervisor, 0, sizeof supervisor);
    return APR_SUCCESS;
}

/* ap_listeners is the first bucket only, and httpd does not tell the others. */
static void find_listeners(apr_pool_t *pconf)
{
    apr_array_header_t *found = apr_array_make(pconf, 2, sizeof(int));
    int first_bucket;

    for (ap_listen_rec *each = ap_listeners; each; each = each->next) {
        apr_os_sock_get(apr_array_push(found), each->sd);
    }
    first_bucket = found->nelts;
    for (int fd = 0;
         found->nelts < first_bucket * (int)aka_buckets() && fd < UINT16_MAX;
         fd++) {
        bool is_new = aka_is_listener(fd);

        for (int i = 0; is_new && i < first_bucket; i++) {
            is_new = fd != APR_ARRAY_IDX(found, i, int);
        }
        if (is_new) {
            APR_ARRAY_PUSH(found, int) = fd;
        }
    }
    aka_gateways.listeners = (const int *)found->elts;
    aka_gateways.listener_count = (size_t)found->nelts;
}

/* The variable lets the tests run several on a small machine. */
static uint32_t active_wanted(void)
{
    const char *asked = getenv("AKA_GATEWAYS");
    cpu_set_t cpus;
    int count = sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : CPU_COUNT(&cpus);

    return (uint32_t)aka_clamp(asked ? apr_atoi64(asked)
                                     : (count + CPUS_PER_GATEWAY - 1)
                                           / CPUS_PER_GATEWAY,
                               1, ACTIVE_MAX);
}

/* prefork starts new children as it finds old ones dead, and otherwise sleeps
 * for a second, after which it replaces only one a second. On stock the idle
 * ones have died by now. Ours have waited for word of this generation, and need
 * a moment. */
static void await_old_children(void)
{
    aka_us began_us = aka_now_us();

    while (ap_exists_scoreboard_image()) {
        uint32_t idle = 0;
        uint32_t alive = 0;
        uint32_t dead = 0;

        for (uint32_t slot = 0; slot < slots->count; slot++) {
            pid_t pid = ap_scoreboard_image->parent[slot].pid;
            siginfo_t info = {0};

            if (pid > 0
                && waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT)
                       == 0) {
                *(info.si_pid ? &dead : &alive) += 1;
                idle += !info.si_pid && AKA_LOAD(&slots->slots[slot].pid) == pid
                        && !AKA_LOAD(&slots->slots[slot].is_serving);
            }
        }
        /* The last one waits to be replaced. */
        if (alive <= (dead > 0)
            || aka_now_us() - began_us
                   >= (idle > 1 ? IDLE_CHILDREN_US : OLD_CHILDREN_US)) {
            return;
        }
        apr_sleep(AKA_MS);
    }
}

static void start_all(apr_pool_t *pconf)
{
    int error = aka_wakeup_try();

    aka_gateways = (struct aka_gateways){
        .workers = aka_workers(),
        .buckets = aka_buckets(),
        .forks_per_request = ap_find_linked_module(AKA_ITK_MODULE) != NULL,
        .has_single_use_children = ap_max_requests_per_child == 1,
        .stay_us = aka_vhost_info_counting_us()};
    find_listeners(pconf);
    error = error ? error : aka_endpoints_start(pconf);
    error = error ? error
                  : aka_generation_open(active_wanted() + 1,
                                        supervisor.join_sockets);
    if (error != 0) {
        give_up(error, "it cannot make its sockets or its shared memory");
        return;
    }
    aka_gateways.are_on = true;
    aka_child_watch_queue(pconf, aka_gateways.demand,
                          &slots->head->totals[AKA_TALLY_QUEUED]);
    set_listeners_blocking(false);
    for (uint32_t i = 0; aka_gateways.are_on && i < aka_gateways.own_count;
         i++) {
        start(i);
        if (!supervisor.gateways[i].process) {
            give_up(errno, "it cannot be forked");
        }
    }
    if (aka_gateways.are_on) {
        await_old_children();
    }
}

static enum aka_gateway_status decide(apr_pool_t *pconf, server_rec *s)
{
    const char *reason;
    bool has_auto = false;
    bool has_held = false;

    if (aka_child.mpm != AKA_MPM_PREFORK) {
        return AKA_GATEWAY_NOT_PREFORK;
    }
    /* With -X there is one process, which is the parent too. */
    if (!aka_config_of(s)->settings.share
        || ap_exists_config_define("ONE_PROCESS")
        || ap_exists_config_define("DEBUG")) {
        return AKA_GATEWAY_OFF;
    }
    reason = aka_vhost_info_read(pconf, s);
    for (uint32_t i = 0; i < aka_vhost_info_count(); i++) {
        has_auto |= aka_vhost_info_at(i)->is_auto;
        has_held |= !aka_vhost_info_at(i)->direct_reason;
    }
    if (!has_auto) {
        return AKA_GATEWAY_NOT_AUTO;
    }
    aka_vhost_info_report_all(reason);
    return has_held && !reason ? AKA_GATEWAY_ON : AKA_GATEWAY_ALL_DIRECT;
}

static void adopt_old_gateways(void)
{
    processes = ap_retained_data_get(RETAINED_KEY);
    if (!processes) {
        processes = ap_retained_data_create(RETAINED_KEY,
                                            PROCESSES_MAX * sizeof *processes);
    }
    for (size_t i = 0; i < PROCESSES_MAX; i++) {
        if (is_alive(&processes[i])) {
            watch(&processes[i]);
        }
    }
}

static int post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp,
                       server_rec *s)
{
    const struct aka_state *state = aka_module_state();
    enum aka_gateway_status status = AKA_GATEWAY_FAILED;

    (void)plog;
    (void)ptemp;
    if (ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG) {
        return OK;
    }
    supervisor.pconf = pconf;
    supervisor.parent = getpid();
    /* Before the MPM's cleanup, which forgets whether this is a restart. */
    apr_pool_pre_cleanup_register(pconf, NULL, end_configuration);
    adopt_old_gateways();
    if (state) {
        aka_gateway_report_clear_direct(state);
        status = decide(pconf, s);
        aka_gateway_report_status(state, status);
        aka_budget_describe(status == AKA_GATEWAY_ON);
    }
    if (status == AKA_GATEWAY_ON) {
        start_all(pconf);
        return OK;
    }
    aka_generation_end_all();
    if (state && aka_child.is_wanted) {
        aka_child_prepare_listeners(pconf);
    }
    return OK;
}

void aka_supervisor_register(void)
{
    aka_generation_announce();
    supervisor.parent = getpid();
    pthread_atfork(before_fork, NULL, after_fork);
    /* A gateway has the configuration as it stands when it is forked. */
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_REALLY_LAST + 1);
    ap_hook_monitor(monitor, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_child_status(on_child, NULL, NULL, APR_HOOK_MIDDLE);
}
