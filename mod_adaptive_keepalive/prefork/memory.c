/* SPDX-License-Identifier: Apache-2.0 */
/* Children that do not fit wait in child_init. The scoreboard shows them as
 * starting, which the parent counts as spare, so it forks no more. */
#include "prefork/memory.h"

#include <unistd.h>

#include <ap_mpm.h>
#include <http_core.h>
#include <http_main.h>
#include <http_protocol.h>
#include <mpm_common.h>
#include <scoreboard.h>

#include "aka/memory.h"
#include "aka/os/clock.h"
#include "common/child.h"

#define MB(bytes) ((double)(bytes) / (1024 * 1024))

/* NULL where the budget does not apply. */
static struct aka_memory *memory;
static pid_t parent_pid;

static void notify(enum aka_memory_notice notice, const char *file)
{
    struct aka_memory_report report =
        aka_memory_report(&aka_child.process.state, aka_now_us());

    switch (notice) {
    case AKA_MEMORY_NOTICE_UNREADABLE:
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "AKA0040: cannot read %s, so memory may run out "
                     "unnoticed; AdaptiveKeepAliveMemory off "
                     "ends this warning",
                     file);
        break;
    case AKA_MEMORY_NOTICE_TOO_SMALL:
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "AKA0041: the memory budget of %.1f MB is too small "
                     "for the few children that always work, so they "
                     "may exceed it; add memory or raise "
                     "AdaptiveKeepAliveMemory",
                     MB(report.budget_bytes));
        break;
    case AKA_MEMORY_NOTICE_SHORT:
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf,
                     "AKA0042: the memory budget of %.0f MB has room for "
                     "%u children, and more are held back",
                     MB(report.budget_bytes), report.children_fit);
        break;
    case AKA_MEMORY_NOTICE_STALL:
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf,
                     "AKA0043: clients wait and no request finishes, so "
                     "children are admitted beyond the memory budget");
        break;
    }
}

/* The child's place in the scoreboard, or -1. */
static int slot_of(pid_t pid)
{
    int slots = (int)aka_ask_mpm(AP_MPMQ_HARD_LIMIT_DAEMONS);

    for (int slot = 0; pid > 0 && slot < slots; slot++) {
        if (ap_get_scoreboard_process(slot)->pid == pid) {
            return slot;
        }
    }
    return -1;
}

/* Should it accept a connection just now, it serves that first. */
static void dismiss(int32_t pid)
{
    if (slot_of(pid) >= 0 && pid != parent_pid && getpgid(pid) == getpgrp()) {
        kill(pid, AP_SIG_GRACEFUL);
    }
}

static bool is_outdated(void)
{
    return (ap_generation_t)aka_ask_mpm(AP_MPMQ_GENERATION)
           != ap_scoreboard_image->global->running_generation;
}

static enum aka_memory_status status_for(const struct aka_settings *settings)
{
    if (aka_child.mpm != AKA_MPM_PREFORK) {
        return AKA_MEMORY_NOT_PREFORK;
    }
    if (aka_child.sharing == AKA_SHARING_CHANGES_USER) {
        return AKA_MEMORY_CHANGES_USER;
    }
    if (!aka_child.is_wanted || settings->memory.kind == AKA_BUDGET_OFF) {
        return AKA_MEMORY_OFF;
    }
    /* With -X there is one process, which nothing could replace. */
    return settings->mode == AKA_MODE_ON
                   && !ap_exists_config_define("ONE_PROCESS")
                   && !ap_exists_config_define("DEBUG")
               ? AKA_MEMORY_ON
               : AKA_MEMORY_OBSERVING;
}

static apr_status_t destroy(void *unused)
{
    (void)unused;
    aka_memory_destroy(memory);
    memory = NULL;
    return APR_SUCCESS;
}

void aka_budget_configure(apr_pool_t *pconf, server_rec *main_server)
{
    const struct aka_settings *settings = &aka_config_of(main_server)->settings;
    enum aka_memory_status status = status_for(settings);
    const struct aka_memory_options options = {
        .process = &aka_child.process,
        .worker = &aka_child.worker,
        .budget = settings->memory,
        .is_enforced = status == AKA_MEMORY_ON,
        .groups = aka_buckets(),
        .is_outdated = is_outdated,
        .notify = notify,
        .dismiss = dismiss,
    };

    if (status >= AKA_MEMORY_OBSERVING) {
        parent_pid = getpid();
        memory = aka_memory_create(&options);
        status = memory ? status : AKA_MEMORY_OFF;
        apr_pool_cleanup_register(pconf, NULL, destroy, apr_pool_cleanup_null);
    }
    aka_memory_describe(&aka_child.process.state, status);
}

static int drop_privileges(apr_pool_t *pchild, server_rec *s)
{
    (void)pchild;
    (void)s;
    if (memory) {
        aka_memory_prepare(memory);
    }
    return DECLINED;
}

/* The parent would end one of the surplus, but it can reach only those that
 * accept connections. */
static bool has_surplus_spares(void)
{
    int slots = (int)aka_ask_mpm(AP_MPMQ_MAX_DAEMONS);
    uint32_t spares = 0;

    for (int slot = 0; slot < slots; slot++) {
        int status = ap_get_scoreboard_worker_from_indexes(slot, 0)->status;

        spares += status == SERVER_STARTING || status == SERVER_READY;
    }
    return spares > aka_ask_mpm(AP_MPMQ_MAX_SPARE_DAEMONS);
}

/* A restart's signal is lost on a child that has only just been forked. */
static bool is_unwanted(aka_us now_us)
{
    return getppid() != parent_pid || is_outdated()
           || (has_surplus_spares() && aka_memory_elect_leaver(memory, now_us));
}

/* Returns 0, or the signal by which the child is to exit. */
static int hold_back(const sigset_t *signals)
{
    aka_us wait_us;

    while ((wait_us = aka_memory_admit(memory, aka_now_us())) > 0) {
        struct timespec timeout = aka_timespec(wait_us);
        int number = sigtimedwait(signals, NULL, &timeout);

        if (number > 0) {
            return number;
        }
        if (is_unwanted(aka_now_us())) {
            return AP_SIG_GRACEFUL;
        }
    }
    return 0;
}

/* The parent reaps once a second, just after it has counted its spares. */
static apr_status_t stop_counting_as_spare(void *unused)
{
    int slot = slot_of(getpid());

    (void)unused;
    if (slot >= 0) {
        ap_update_child_status_from_indexes(slot, 0, SERVER_GRACEFUL, NULL);
    }
    return APR_SUCCESS;
}

void aka_budget_admit(apr_pool_t *pchild)
{
    sigset_t signals;
    sigset_t before;
    int number;

    if (!memory) {
        return;
    }
    apr_pool_cleanup_register(pchild, NULL, stop_counting_as_spare,
                              apr_pool_cleanup_null);
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, AP_SIG_GRACEFUL);
    pthread_sigmask(SIG_BLOCK, &signals, &before);
    number = hold_back(&signals);
    if (number != 0) {
        /* prefork's own handler gets it, once child_init is over. */
        raise(number);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int log_transaction(request_rec *r)
{
    if (memory && aka_child.is_serving && !r->connection->master) {
        aka_memory_finish_request(memory, apr_time_now() - r->request_time,
                                  aka_now_us());
        /* prefork has no call for this, but its handler of the signal does. */
        if (aka_memory_must_retire(memory) && !aka_child_is_stopping()) {
            raise(AP_SIG_GRACEFUL);
        }
    }
    return DECLINED;
}

void aka_budget_register(void)
{
    /* Before mod_unixd, which changes the user. */
    ap_hook_drop_privileges(drop_privileges, NULL, NULL, APR_HOOK_FIRST);
    ap_hook_log_transaction(log_transaction, NULL, NULL, APR_HOOK_MIDDLE);
}
