/* SPDX-License-Identifier: Apache-2.0 */
/* The parent sets up the shared state. */
#include "startup.h"

#include <unistd.h>

#include <ap_mpm.h>
#include <http_core.h>

#include "aka/state/region.h"
#include "aka/version.h"
#include "event/event.h"

#define RETAINED_KEY "mod_adaptive_keepalive.region"

/* Room for a few new virtual hosts, so that adding one needs no new region. */
#define SPARE_VHOSTS 3U

/* The records of a child that was killed stay taken until they are swept. And
 * half of all may be borrowed by requests. */
#define RECORDS_PER_WORKER 4U

static struct aka_state *const state = &aka_child.process.state;
static pid_t parent_pid;

static struct aka_shape shape_needed(const server_rec *s)
{
    uint32_t children =
        aka_ask_mpm(AP_MPMQ_HARD_LIMIT_DAEMONS) / aka_buckets() + 1;

    /* Buckets get new listeners at a restart, while the old still drain. */
    return (struct aka_shape){
        .vhosts = aka_vhosts_needed(s),
        .groups = aka_buckets() > 1 ? 2 * aka_buckets() : 1,
        .records = children * aka_child.threads * RECORDS_PER_WORKER,
    };
}

static struct aka_region *retained_region(void)
{
    struct aka_region *region = ap_retained_data_get(RETAINED_KEY);

    return region ? region
                  : ap_retained_data_create(RETAINED_KEY, sizeof *region);
}

/* Old children go on using the old region, through their own mappings. */
static int replace_region(struct aka_region *region,
                          const struct aka_state *old, struct aka_shape shape)
{
    struct aka_region fresh;
    int error;

    shape.vhosts = (uint32_t)aka_max(shape.vhosts + SPARE_VHOSTS,
                                     aka_state_vhost_room(old));
    error = aka_region_create(&fresh, state, shape);
    if (error == 0) {
        aka_state_copy_vhosts(state, old);
    }
    aka_region_destroy(region);
    *region = fresh;
    return error;
}

static int set_up_state(server_rec *s)
{
    struct aka_region *region = retained_region();
    struct aka_shape need = shape_needed(s);
    struct aka_state old = {0};

    *state = old;
    if (region->memory
        && aka_state_attach(&old, region->memory, region->bytes)
               != AKA_STATE_OK) {
        ap_log_error(
            APLOG_MARK, APLOG_NOTICE, 0, s,
            "AKA0002: the state from before the restart is of another version "
            "or damaged: learning starts over");
    }
    if (aka_state_exists(&old) && aka_state_fits(&old, need)) {
        *state = old;
        return 0;
    }
    return replace_region(region, &old, need);
}

static void identify_mpm(void)
{
    static const struct aka_mpm_ops *const ops[] = {
        [AKA_MPM_PREFORK] = &aka_prefork_ops,
        [AKA_MPM_WORKER] = &aka_worker_ops,
        [AKA_MPM_EVENT] = &aka_event_ops};

    aka_child.threads = (uint32_t)aka_max(aka_ask_mpm(AP_MPMQ_MAX_THREADS), 1);
    if (aka_ask_mpm(AP_MPMQ_IS_ASYNC)) {
        aka_child.mpm = AKA_MPM_EVENT;
    }
    else {
        aka_child.mpm =
            aka_ask_mpm(AP_MPMQ_IS_THREADED) ? AKA_MPM_WORKER : AKA_MPM_PREFORK;
    }
    aka_child.ops = ops[aka_child.mpm];
}

static void describe_server(void)
{
    aka_state_next_generation(state);
    aka_state_describe(state, AKA_VARIANT_MODULE,
                       aka_child.mpm == AKA_MPM_EVENT    ? AKA_MODEL_EVENT
                       : aka_child.mpm == AKA_MPM_WORKER ? AKA_MODEL_WORKER
                                                         : AKA_MODEL_PREFORK,
                       aka_workers());
    aka_state_set_inactive(state, AKA_ACTIVE);
    aka_state_set_listening(state);
}

/* The state outlives the module, which the next configuration may not load.
 * If it does, describe_server() takes this back. */
static apr_status_t note_unloading(void *unused)
{
    (void)unused;
    if (getpid() == parent_pid) {
        aka_state_set_inactive(state, AKA_INACTIVE_UNLOADED);
    }
    return APR_SUCCESS;
}

static void log_start(server_rec *s)
{
    const struct aka_settings *settings = &aka_config_of(s)->settings;
    aka_us ceiling_us = s->keep_alive_timeout;

    ap_log_error(
        APLOG_MARK, APLOG_NOTICE, 0, s,
        "AKA0001: adaptive keep-alive " AKA_VERSION ": mode %s, policy %s, "
        "timeout from %" APR_INT64_T_FMT " ms to %" APR_INT64_T_FMT
        " ms, %u workers%s",
        aka_mode_name(settings->mode), aka_policy_name(settings->policy),
        aka_min(settings->floor_us, ceiling_us) / AKA_MS, ceiling_us / AKA_MS,
        aka_workers(), s->keep_alive ? "" : ", but KeepAlive is Off");
}

static int post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp,
                       server_rec *s)
{
    int error;

    (void)plog;
    if (ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG) {
        return OK;
    }
    identify_mpm();
    error = set_up_state(s);
    if (error != 0) {
        ap_log_error(
            APLOG_MARK, APLOG_WARNING, APR_FROM_OS_ERROR(error), s,
            "AKA0003: cannot create shared memory: keep-alive stays as stock");
        return OK;
    }
    aka_vhosts_place(state, ptemp, s);
    describe_server();
    parent_pid = getpid();
    apr_pool_cleanup_register(pconf, state, note_unloading,
                              apr_pool_cleanup_null);
    log_start(s);
    aka_child.is_wanted = false;
    for (const server_rec *each = s; each; each = each->next) {
        aka_child.is_wanted |=
            aka_config_of(each)->settings.mode != AKA_MODE_OFF;
    }
    return OK;
}

void aka_startup_register(void)
{
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
}
