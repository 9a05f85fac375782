/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/budget.h"

#include <fcntl.h>

#include <http_main.h>

#include "common/child.h"
#include "gateway/allowance.h"
#include "gateway/pool.h"

#define MB(bytes) ((double)(bytes) / (1024 * 1024))

/* A line is not repeated sooner, by any gateway. */
#define QUIET_US (60 * AKA_SECOND)

static struct shared {
    _Atomic aka_us unreadable_us; /* when each was last logged */
    _Atomic aka_us over_us;
    _Atomic aka_us short_us;
    _Alignas(64) unsigned char queue[];
} * shared;

static enum aka_memory_status status;

static const struct aka_budget *configured(void)
{
    return &aka_config_of(ap_server_conf)->settings.memory;
}

void aka_budget_describe(bool has_gateway)
{
    if (aka_child.mpm != AKA_MPM_PREFORK) {
        status = AKA_MEMORY_NOT_PREFORK;
    }
    else if (ap_find_linked_module(AKA_ITK_MODULE)) {
        status = AKA_MEMORY_CHANGES_USER;
    }
    else if (!aka_child.is_wanted || configured()->kind == AKA_BUDGET_OFF) {
        status = AKA_MEMORY_OFF;
    }
    else {
        status = has_gateway ? AKA_MEMORY_ON : AKA_MEMORY_NO_GATEWAY;
    }
    aka_memory_describe(aka_module_state(), status);
}

size_t aka_budget_shared_bytes(void)
{
    return sizeof *shared + aka_queue_shared_bytes();
}

void aka_budget_share(void *memory)
{
    shared = memory;
    aka_gateways.queue = shared->queue;
}

void aka_budget_forget(uint32_t gateway)
{
    aka_usage_note(&aka_gateways.slots.head->gateways[gateway].usage,
                   &(struct aka_footprint){0});
}

static void warn_unreadable(const char *file)
{
    if (aka_elect(&shared->unreadable_us, AKA_DURATION_MAX, aka_loop_now_us)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "AKA0040: cannot read %s, so memory may run out "
                     "unnoticed; AdaptiveKeepAliveMemory off ends this warning",
                     file);
    }
}

bool aka_budget_measure(uint32_t slot, struct aka_footprint *footprint)
{
    int fd = aka_pool_footprint(slot);

    return fd >= 0 && aka_footprint_read(fd, footprint);
}

/* Its buffers are part of that. With no /proc, the children fail too. */
static void measure_self(int fd)
{
    struct aka_usage *usage =
        &aka_gateways.slots.head->gateways[aka_gateway.index].usage;
    struct aka_footprint footprint;

    if (aka_footprint_read(fd, &footprint)) {
        aka_usage_note(usage, &footprint);
        aka_gateways_weigh(usage, aka_loop_now_us);
    }
    else {
        warn_unreadable("/proc/self/status");
        status = AKA_MEMORY_UNREADABLE;
    }
}

bool aka_budget_read(int64_t resident_kb, struct aka_allowance *allowance)
{
    static const struct aka_budget none = {.kind = AKA_BUDGET_OFF};
    static struct aka_limit_files files;
    static int own_footprint;

    if (!files.root) {
        aka_limits_find(&files, "");
        own_footprint = aka_footprint_open();
    }
    if (status == AKA_MEMORY_ON) {
        measure_self(own_footprint);
    }
    if (!aka_limits_read(&files, status == AKA_MEMORY_ON ? configured() : &none,
                         resident_kb, allowance)) {
        return false;
    }
    if (allowance->unreadable) {
        warn_unreadable(allowance->unreadable);
    }
    return true;
}

bool aka_budget_read_load(struct aka_machine_load *load)
{
    static int fd;
    static bool has_opened;

    if (!has_opened) {
        fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC);
        has_opened = true;
    }
    return fd >= 0 && aka_machine_load_read(fd, load);
}

void aka_budget_report(struct aka_memory_report report)
{
    aka_allowance_set_budget((int64_t)report.budget_bytes,
                             aka_gateways.own_count);
    if (aka_gateway_is_draining()) {
        return;
    }
    report.status = status;
    aka_memory_publish(aka_module_state(), &report, aka_loop_now_us);
    if (report.used_bytes > report.budget_bytes
        && aka_elect(&shared->over_us, QUIET_US, aka_loop_now_us)) {
        ap_log_error(APLOG_MARK, APLOG_WARNING, 0, ap_server_conf,
                     "AKA0041: %.1f MB are in use, which is over the memory "
                     "budget of %.1f MB",
                     MB(report.used_bytes), MB(report.budget_bytes));
    }
    if (report.is_short
        && aka_elect(&shared->short_us, QUIET_US, aka_loop_now_us)) {
        ap_log_error(APLOG_MARK, APLOG_NOTICE, 0, ap_server_conf,
                     "AKA0042: requests wait for memory, with %.0f MB of the "
                     "budget's %.0f MB in use",
                     MB(report.used_bytes), MB(report.budget_bytes));
    }
}
