/* The parent sets up the shared state, and each child joins it. */
#include "connection.h"

#include <sys/resource.h>
#include <unistd.h>

#include <ap_listen.h>
#include <ap_mpm.h>
#include <http_core.h>

#include "aka/os/region.h"
#include "aka/version.h"

#define RETAINED_KEY "mod_adaptive_keepalive.region"

/* Room for a few new virtual hosts, so that adding one needs no new region. */
#define SPARE_LEARNERS 3U

/* The slots of a child that was killed stay taken until they are swept. */
#define SLOTS_PER_WORKER 2U

/* httpd unloads the module at each restart, so these start out as zeroes. */
static struct aka_host host;
static bool is_wanted;
static pid_t parent_pid;

const struct aka_state *aka_module_state(void)
{
    return host.state.header ? &host.state : NULL;
}

struct aka_host *aka_module_host(void)
{
    return host.state.header && is_wanted ? &host : NULL;
}

static uint32_t ask_mpm(int query)
{
    int answer = 0;

    return ap_mpm_query(query, &answer) == APR_SUCCESS && answer > 0
               ? (uint32_t)answer
               : 0;
}

static uint32_t threads_per_child(void)
{
    return (uint32_t)aka_max(ask_mpm(AP_MPMQ_MAX_THREADS), 1);
}

static uint32_t workers(void)
{
    return ask_mpm(AP_MPMQ_MAX_DAEMONS) * threads_per_child();
}

/* With ListenCoresBucketsRatio, each bucket of listeners has children of its
 * own, and is a pool of its own. */
static uint32_t buckets(void)
{
    return (uint32_t)aka_max(ap_num_listen_buckets, 1);
}

static struct aka_shape shape_needed(const server_rec *s)
{
    uint32_t children = ask_mpm(AP_MPMQ_HARD_LIMIT_DAEMONS) / buckets() + 1;

    /* Buckets get new listeners at a restart, while the old still drain. */
    return (struct aka_shape){
        .learners = aka_learners_needed(s),
        .pools = buckets() > 1 ? 2 * buckets() : 1,
        .slots = children * threads_per_child() * SLOTS_PER_WORKER,
    };
}

static bool fits(struct aka_shape need, struct aka_shape have)
{
    return need.learners <= have.learners && need.pools == have.pools
           && need.slots <= have.slots;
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

    shape.learners =
        (uint32_t)aka_max(shape.learners + SPARE_LEARNERS, old->shape.learners);
    error = aka_region_create(&fresh, &host.state, shape);
    if (error == 0 && old->header) {
        memcpy(host.state.learners, old->learners,
               old->shape.learners * sizeof *old->learners);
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

    host.state = old;
    if (region->memory
        && aka_state_attach(&old, region->memory, region->bytes)
               != AKA_STATE_OK) {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, s,
                     "the state from before the restart is of another version "
                     "or damaged: learning starts over");
    }
    if (old.header && fits(need, old.shape)) {
        host.state = old;
        return 0;
    }
    return replace_region(region, &old, need);
}

static void describe_server(struct aka_header *header)
{
    AKA_STORE(&header->host, AKA_HOST_MODULE);
    AKA_STORE(&header->model,
              ask_mpm(AP_MPMQ_IS_ASYNC) ? AKA_MODEL_EVENT : AKA_MODEL_BLOCKING);
    AKA_STORE(&header->inactive, AKA_ACTIVE);
    AKA_STORE(&header->listening, 1);
    AKA_STORE(&header->capacity, workers());
}

/* The state outlives the module, which the next configuration may not load.
 * If it does, describe_server() takes this back. */
static apr_status_t note_unloading(void *unused)
{
    (void)unused;
    if (getpid() == parent_pid) {
        AKA_STORE(&host.state.header->inactive, AKA_INACTIVE_UNLOADED);
    }
    return APR_SUCCESS;
}

static void log_start(server_rec *s)
{
    const struct aka_settings *settings = &aka_config_of(s)->settings;
    aka_us ceiling_us = s->keep_alive_timeout;

    ap_log_error(
        APLOG_MARK, APLOG_NOTICE, 0, s,
        "adaptive keep-alive " AKA_VERSION ": mode %s, policy %s, "
        "timeout from %" APR_INT64_T_FMT " ms to %" APR_INT64_T_FMT
        " ms, %u workers%s",
        aka_mode_name(settings->mode), aka_policy_name(settings->policy),
        aka_min(settings->floor_us, ceiling_us) / AKA_MS, ceiling_us / AKA_MS,
        workers(), s->keep_alive ? "" : ", but KeepAlive is Off");
}

static int post_config(apr_pool_t *pconf, apr_pool_t *plog, apr_pool_t *ptemp,
                       server_rec *s)
{
    int error;

    (void)plog;
    if (ap_state_query(AP_SQ_MAIN_STATE) == AP_SQ_MS_CREATE_PRE_CONFIG) {
        return OK;
    }
    error = set_up_state(s);
    if (error != 0) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, APR_FROM_OS_ERROR(error), s,
                     "cannot create shared memory: keep-alive stays as stock");
        return OK;
    }
    aka_learners_place(&host.state, ptemp, s);
    describe_server(host.state.header);
    parent_pid = getpid();
    apr_pool_cleanup_register(pconf, &host, note_unloading,
                              apr_pool_cleanup_null);
    log_start(s);
    is_wanted = false;
    for (const server_rec *each = s; each; each = each->next) {
        is_wanted |= aka_config_of(each)->settings.mode != AKA_MODE_OFF;
    }
    return OK;
}

/* ap_listeners is the first bucket only. A child of another has closed those,
 * and httpd does not say which it has instead, so it has to look. */
static void find_listeners(void)
{
    struct rlimit limit = {0};
    int missing = 0;

    for (ap_listen_rec *listener = ap_listeners; listener;
         listener = listener->next) {
        apr_os_sock_t fd = -1;

        apr_os_sock_get(&fd, listener->sd);
        missing += !aka_listeners_add(&host.listeners, fd);
    }
    if (buckets() > 1) {
        getrlimit(RLIMIT_NOFILE, &limit);
    }
    for (int fd = 0;
         missing > 0 && fd < UINT16_MAX && (rlim_t)fd < limit.rlim_cur; fd++) {
        missing -= aka_listeners_add(&host.listeners, fd);
    }
    host.stops_with_listeners =
        aka_listeners_look(&host.listeners, NULL).listeners > 0;
}

static void child_init(apr_pool_t *pchild, server_rec *s)
{
    bool is_async = ask_mpm(AP_MPMQ_IS_ASYNC);

    if (!aka_module_host()) {
        return;
    }
    host.ppoll = ppoll;
    if (!is_async) {
        find_listeners();
    }
    aka_host_start(&host, workers() / buckets());
    if (!is_async) {
        aka_linger_start(pchild, threads_per_child());
    }
    else if (aka_reaper_start(pchild, s)) {
        aka_headroom_start(pchild, &host, threads_per_child());
    }
    else {
        is_wanted = false;
    }
}

void aka_startup_register(void)
{
    ap_hook_post_config(post_config, NULL, NULL, APR_HOOK_MIDDLE);
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_MIDDLE);
}
