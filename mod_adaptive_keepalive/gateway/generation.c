/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/generation.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <ap_mpm.h>

#include "aka/os/clock.h"
#include "common/child.h"
#include "gateway/budget.h"

#define RETAINED_KEY "mod_adaptive_keepalive.generations"

/* A restart may load another version of the module, so this never changes. */
struct retained {
    uint64_t version;
    void *memory; /* NULL if there is none, and then the rest is unused */
    size_t bytes;
    unsigned char secret[sizeof aka_gateways.secret];
    uint32_t generation;
    int wakeup;
    int demand;
    int notices[2];
    struct {
        int join_socket; /* -1 for an index that is free */
        pid_t pid;
    } gateways[128];
};

static struct retained *kept;

_Static_assert(AKA_GATEWAYS_MAX <= AKA_COUNT_OF(kept->gateways),
               "each gateway has a place");

/* The sizes catch most changes for which the number was not raised. */
static uint64_t own_version(void)
{
    return (uint64_t)AKA_CHANNEL_VERSION << 32 | sizeof(struct aka_frame) << 16
           | sizeof(struct aka_start);
}

static void move_last(enum aka_phase phase)
{
    aka_generation_move(kept->memory, kept->generation, phase);
    eventfd_write(kept->wakeup, 1);
}

void aka_generation_announce(void)
{
    kept = ap_retained_data_get(RETAINED_KEY);
    if (!kept) {
        kept = ap_retained_data_create(RETAINED_KEY, sizeof *kept);
    }
    if (kept->memory) {
        move_last(AKA_PHASE_LOADING);
    }
}

void aka_generation_close_notices(void)
{
    if (kept->memory) {
        aka_close(&kept->notices[0]);
        aka_close(&kept->notices[1]);
    }
}

void aka_generation_close_sockets(void)
{
    if (!kept->memory) {
        return;
    }
    aka_generation_close_notices();
    aka_close(&kept->wakeup);
    aka_close(&kept->demand);
    for (size_t i = 0; i < AKA_COUNT_OF(kept->gateways); i++) {
        aka_close(&kept->gateways[i].join_socket);
    }
    aka_gateways.count = 0;
}

void aka_generation_end_all(void)
{
    if (!kept->memory) {
        return;
    }
    move_last(AKA_PHASE_DRAINING);
    munmap(kept->memory, kept->bytes);
    aka_generation_close_sockets();
    kept->memory = NULL;
}

static int make_shared(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (memory == MAP_FAILED) {
        return errno;
    }
    *kept = (struct retained){
        .version = own_version(),
        .memory = memory,
        .bytes = bytes,
        .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .demand = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE),
        .notices = {-1, -1}};
    for (size_t i = 0; i < AKA_COUNT_OF(kept->gateways); i++) {
        kept->gateways[i].join_socket = -1;
    }
    if (kept->wakeup < 0 || kept->demand < 0
        || aka_channel_make(kept->notices) != 0) {
        return errno;
    }
    return APR_TO_OS_ERROR(
        apr_generate_random_bytes(kept->secret, sizeof kept->secret));
}

static void list(uint32_t index)
{
    aka_gateways.all[aka_gateways.count++] =
        (struct aka_gateway_address){index, kept->gateways[index].join_socket};
}

static int add_gateways(uint32_t wanted, int *inner_ends)
{
    bool is_own[AKA_GATEWAYS_MAX] = {0};
    int error = 0;

    for (uint32_t index = 0;
         index < AKA_GATEWAYS_MAX && aka_gateways.count < wanted; index++) {
        int ends[2];

        if (kept->gateways[index].join_socket >= 0) {
            continue;
        }
        if ((error = aka_channel_make(ends)) != 0) {
            break;
        }
        is_own[index] = true;
        inner_ends[aka_gateways.own_count++] = ends[0];
        kept->gateways[index].join_socket = ends[1];
        list(index);
        AKA_STORE(&aka_gateways.slots.head->gateways[index].beat_us,
                  aka_now_us());
    }
    for (uint32_t index = 0; index < AKA_GATEWAYS_MAX; index++) {
        if (!is_own[index] && kept->gateways[index].join_socket >= 0) {
            list(index);
        }
    }
    return error;
}

static uint32_t count_alive(void)
{
    uint32_t count = 0;

    for (uint32_t index = 0; index < AKA_GATEWAYS_MAX; index++) {
        pid_t pid = kept->gateways[index].pid;

        count += pid > 0 && kill(pid, 0) == 0;
    }
    return count;
}

static void note_restart(struct aka_slots_head *head)
{
    AKA_STORE(&head->restarts_us[1],
              atomic_exchange(&head->restarts_us[0], aka_now_us()));
}

int aka_generation_open(uint32_t wanted, int *inner_ends)
{
    uint32_t count = aka_ask_mpm(AP_MPMQ_HARD_LIMIT_DAEMONS);
    size_t bytes = aka_slots_bytes(count) + aka_budget_shared_bytes();
    int error;

    /* If the table is unlike ours, or full, the old ones drain with it. */
    if (kept->version != own_version() || kept->bytes != bytes
        || count_alive() + wanted > AKA_GATEWAYS_MAX) {
        aka_generation_end_all();
    }
    if (kept->memory) {
        note_restart(kept->memory);
    }
    else if ((error = make_shared(bytes)) != 0) {
        return error;
    }
    aka_gateways.generation = aka_ask_mpm(AP_MPMQ_GENERATION);
    aka_gateways.slots = aka_slots_view(kept->memory, count);
    memcpy(aka_gateways.secret, kept->secret, sizeof kept->secret);
    aka_gateways.wakeup = kept->wakeup;
    aka_gateways.demand = kept->demand;
    memcpy(aka_gateways.notices, kept->notices, sizeof kept->notices);
    aka_budget_share((char *)kept->memory + aka_slots_bytes(count));
    /* Those that have exited while the configuration was read. */
    for (uint32_t index = 0; index < AKA_GATEWAYS_MAX; index++) {
        pid_t pid = kept->gateways[index].pid;

        if (pid == 0) {
            aka_close(&kept->gateways[index].join_socket);
        }
        else if (kill(pid, 0) != 0) {
            aka_generation_forget(pid);
        }
    }
    error = add_gateways(wanted, inner_ends);
    if (error == 0) {
        kept->generation = aka_gateways.generation;
        aka_generation_begin(kept->memory, kept->generation);
        aka_gateways_wake();
    }
    return error;
}

void aka_generation_set_pid(uint32_t index, pid_t pid)
{
    kept->gateways[index].pid = pid;
}

pid_t aka_generation_pid(uint32_t index)
{
    return kept->gateways[index].pid;
}

static void unlist(uint32_t index)
{
    uint32_t i = 0;

    while (i < aka_gateways.count && aka_gateways.all[i].index != index) {
        i++;
    }
    if (i < aka_gateways.own_count) {
        return;
    }
    if (i < aka_gateways.count) {
        aka_gateways.all[i] = aka_gateways.all[--aka_gateways.count];
    }
    aka_close(&kept->gateways[index].join_socket);
}

void aka_generation_forget(pid_t pid)
{
    for (uint32_t index = 0; kept->memory && index < AKA_GATEWAYS_MAX;
         index++) {
        if (kept->gateways[index].pid == pid) {
            kept->gateways[index].pid = 0;
            for (int tally = 0; tally < AKA_TALLIES; tally++) {
                aka_slots_set_tally(&aka_gateways.slots, index, tally, 0);
            }
            aka_gateway_set_demand(index, false);
            aka_budget_forget(index);
            unlist(index);
        }
    }
}
