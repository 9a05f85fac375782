/* SPDX-License-Identifier: Apache-2.0 */
/* A child that takes its work from the gateways. It stays prefork's: the parent
 * counts it by the scoreboard, and ends it by the pod or by a signal. */
#include "child/exchange.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <http_connection.h>
#include <http_main.h>
#include <mpm_common.h>
#include <scoreboard.h>

#include "aka/memory/footprint.h"
#include "aka/os/clock.h"
#include "child/wakeup.h"
#include "common/child.h"

/* The parent forks once a second, so a replacement is there by then. */
#define REPLACEMENT_US (3 * AKA_SECOND)
#define REPLACEMENT_POLL_MS 20

/* How often a child looks whether the next configuration has been loaded. */
#define RESTART_POLL_MS 5

/* Once the server stops, a gateway that is silent this long keeps no child. */
#define ABANDON_US (10 * AKA_SECOND)

static const struct aka_slots *const slots = &aka_gateways.slots;

static struct {
    /* In the order of `aka_gateways.all`. A signal makes the one after those
     * invalid, so that a poll() which is just beginning returns at once. */
    struct pollfd channels[AKA_GATEWAYS_MAX + 1];
    uint32_t served;           /* the place of the one that is being served */
    const conn_rec *own;       /* prefork's, while we have it */
    struct sigaction graceful; /* prefork's */
    pid_t parent;
    uint32_t seen_generation; /* httpd's latest, as of the last signal */
    int connections_left;     /* of MaxConnectionsPerChild; 0 for any number */
    int64_t requests_left;    /* the most that those could bring on stock */
    bool is_free;
    bool is_retiring;
    bool is_spent; /* a module may have changed it for good */
    bool is_fork;
    bool is_disowned;
} child;

static bool is_running(void)
{
    return aka_gateways_phase() == AKA_PHASE_RUNNING;
}

/* In a restart, loggers and helpers end, and the next children are to come. If
 * they will not come after all, the old ones serve what they have, as on stock.
 */
static bool may_start_requests(void)
{
    return is_running() || aka_generations_have_ended(slots->head);
}

bool aka_work_is_disowned(void)
{
    return child.is_disowned;
}

void aka_work_retire(void)
{
    child.is_retiring = true;
}

/* Once the server stops, no child will come after this one, so it stays until
 * the gateways are through with it. */
static bool wants_to_leave(void)
{
    return (child.is_retiring || aka_child_is_stopping()) && is_running();
}

static void set_free(uint32_t unless_only_for)
{
    child.is_free = true;
    aka_worker_set_state(&aka_child.worker, AKA_WORKER_FREE);
    aka_slots_set_free(slots, (uint32_t)child.own->id);
    if (aka_slots_are_wanted(slots, unless_only_for)) {
        aka_gateways_wake();
    }
}

/* The END that follows wakes the gateway that is being served. */
void aka_work_finish(void)
{
    if (!child.is_fork && !child.is_spent && !aka_gateways.forks_per_request
        && !wants_to_leave() && may_start_requests()) {
        set_free(aka_gateways.all[child.served].index);
    }
}

/* This child will have no more to do with that gateway. */
static void part_from(uint32_t i)
{
    aka_close(&child.channels[i].fd);
    aka_close(&aka_gateways.all[i].join_socket);
}

static void join(uint32_t i)
{
    struct aka_frame frame = {
        .type = AKA_FRAME_JOIN,
        .join = {.slot = (uint32_t)child.own->id,
                 .generation = aka_gateways.generation,
                 .is_single_use = aka_gateways.forks_per_request
                                  || aka_gateways.has_single_use_children,
                 /* A tenant could keep the socket, or make it block. */
                 .needs_relay = aka_gateways.forks_per_request}};
    int ends[2];
    int footprint;
    int error;

    if (aka_channel_make(ends) != 0) {
        return;
    }
    /* Under mpm_itk it is a fork that grows. */
    footprint = aka_gateways.forks_per_request ? -1 : aka_footprint_open();
    aka_channel_send(ends[0], &frame, NULL, 0, footprint);
    aka_close(&footprint);
    error = aka_channel_send(aka_gateways.all[i].join_socket, &frame, NULL, 0,
                             ends[1]);
    close(ends[1]);
    if (error == 0) {
        child.channels[i].fd = ends[0];
        return;
    }
    close(ends[0]);
    if (error == EPIPE || error == ECONNRESET) {
        part_from(i);
    }
}

/* Returns how long to wait for the channels, or 0 if none is left. */
static int join_all(void)
{
    bool is_wanted = false;
    bool is_complete = is_running();

    for (uint32_t i = 0; i < aka_gateways.count; i++) {
        const struct aka_gateway_address *gateway = &aka_gateways.all[i];

        if (!is_running()
            && aka_gateway_silence_us(gateway->index, aka_now_us())
                   > ABANDON_US) {
            part_from(i);
        }
        if (child.channels[i].fd < 0 && gateway->join_socket >= 0) {
            join(i);
        }
        is_wanted |= gateway->join_socket >= 0;
        is_complete &= child.channels[i].fd >= 0 || gateway->join_socket < 0;
    }
    if (!is_wanted) {
        return 0;
    }
    if (!may_start_requests()) {
        return RESTART_POLL_MS;
    }
    return is_complete ? -1 : (int)(AKA_BEAT_US / AKA_MS);
}

/* The last child waits to be replaced, if the pool has room for that. Returns
 * false if a restart or a stop has begun, which it has to see through. */
static bool await_replacement(void)
{
    aka_us until_us = aka_now_us() + REPLACEMENT_US;
    uint32_t slot = (uint32_t)child.own->id;

    while (!aka_slots_try_to_leave(slots, slot, aka_gateways.generation)) {
        if (aka_generation_latest_phase(slots->head) != AKA_PHASE_RUNNING) {
            return false;
        }
        if (aka_now_us() >= until_us
            || aka_slots_staying(slots, 0) >= aka_gateways.workers) {
            break;
        }
        ap_update_child_status(child.own->sbh, SERVER_GRACEFUL, NULL);
        poll(NULL, 0, REPLACEMENT_POLL_MS);
    }
    return true;
}

static bool leaves(void)
{
    if (child.is_spent) {
        return true;
    }
    if (aka_gateways_phase() == AKA_PHASE_REPLACED && !may_start_requests()) {
        aka_slots_take(slots, (uint32_t)child.own->id);
    }
    /* If a gateway has claimed it, a request is on its way. */
    else if (!wants_to_leave()
             || (child.is_free
                 && !aka_slots_take(slots, (uint32_t)child.own->id))) {
        return false;
    }
    child.is_free = false;
    return await_replacement();
}

static void set_leaving(void)
{
    aka_slots_set_leaving(slots, (uint32_t)child.own->id,
                          aka_gateways.generation);
}

static void close_channels(uint32_t but)
{
    for (uint32_t i = 0; i < aka_gateways.count; i++) {
        aka_close(&aka_gateways.all[i].join_socket);
        if (i != but) {
            aka_close(&child.channels[i].fd);
        }
    }
}

static void count_request(const struct aka_start *start)
{
    /* mod_ruid2 then makes the child a tenant's, which must get no other's. */
    if (aka_gateways.has_single_use_children) {
        child.is_spent = true;
        set_leaving();
        close_channels(child.served);
    }
    if (start->keepalives == 0 && child.connections_left > 0) {
        child.is_retiring |= --child.connections_left == 0;
    }
    /* A child may get many requests, and few that are a connection's first. */
    if (child.requests_left > 0) {
        child.is_retiring |= --child.requests_left == 0;
    }
}

static void run_exchange(apr_pool_t *pool, struct aka_message *message)
{
    int *channel = &child.channels[child.served].fd;
    struct aka_start start;

    memcpy(&start, message->bytes.text + sizeof(struct aka_frame),
           sizeof start);
    if (!may_start_requests() || aka_exchange_is_cancelled(*channel, &start)) {
        aka_channel_send(*channel,
                         &(struct aka_frame){.type = AKA_FRAME_END,
                                             .end.then = AKA_THEN_RETRY},
                         NULL, 0, -1);
        aka_close(&message->descriptor);
        return;
    }
    count_request(&start);
    aka_worker_set_state(&aka_child.worker, AKA_WORKER_SERVING);
    if (!aka_exchange_run(
            pool, child.own, *channel, &start,
            (struct aka_str){message->bytes.text + AKA_START_BYTES,
                             message->bytes.length - AKA_START_BYTES},
            message->descriptor)
        || aka_gateways.forks_per_request) {
        aka_close(channel);
    }
    /* A script's fork has come back into httpd. */
    if (child.is_disowned) {
        _exit(0);
    }
}

/* Under mpm_itk, a START is left in the channel for the fork. */
static int receive(int channel, struct aka_message *message,
                   struct aka_frame *frame)
{
    int error = aka_gateways.forks_per_request
                    ? aka_channel_peek(channel, AKA_START_BYTES, message)
                    : aka_channel_receive(channel, message);

    if (message->bytes.length >= sizeof *frame) {
        memcpy(frame, message->bytes.text, sizeof *frame);
        if (aka_gateways.forks_per_request && frame->type != AKA_FRAME_START) {
            recv(channel, NULL, 0, MSG_DONTWAIT);
        }
    }
    return error;
}

/* Returns false if the child is to go back to prefork's loop. */
static bool take_frame(apr_pool_t *pool, uint32_t i)
{
    struct aka_message message;
    struct aka_frame frame = {0};

    if (receive(child.channels[i].fd, &message, &frame) == EAGAIN) {
        return true;
    }
    if (message.bytes.length < sizeof frame) {
        /* It may have died between a claim and the request. */
        aka_close(&child.channels[i].fd);
        if (!is_running()) {
            part_from(i);
        }
        child.is_free = false;
        return true;
    }
    if (frame.type != AKA_FRAME_START && frame.type != AKA_FRAME_CHECK
        && frame.type != AKA_FRAME_RETIRE) {
        return true;
    }
    aka_slots_take(slots, (uint32_t)child.own->id);
    child.is_free = false;
    child.served = i;
    if (frame.type == AKA_FRAME_CHECK) {
        return !is_running();
    }
    if (frame.type == AKA_FRAME_RETIRE) {
        aka_work_retire();
        return true;
    }
    AKA_STORE(&slots->slots[child.own->id].is_serving, 1);
    run_exchange(pool, &message);
    AKA_STORE(&slots->slots[child.own->id].is_serving, 0);
    return true;
}

static void show_state(void)
{
    /* The parent must not count an old child as a spare one. */
    ap_update_child_status(child.own->sbh,
                           is_running() ? SERVER_READY : SERVER_GRACEFUL, NULL);
    aka_gateways_weigh(&slots->slots[child.own->id].usage, aka_now_us());
    if (!may_start_requests()) {
        aka_slots_take(slots, (uint32_t)child.own->id);
        child.is_free = false;
    }
    else if (!child.is_free) {
        set_free(AKA_GATEWAYS_MAX);
    }
}

/* Returns whether the child is to exit. */
static bool work(apr_pool_t *pool)
{
    struct pollfd *signalled = &child.channels[aka_gateways.count];
    int timeout_ms;

    atomic_store(&slots->slots[child.own->id].pid, getpid());
    AKA_STORE(&slots->slots[child.own->id].is_serving, 0);
    aka_slots_set_staying(slots, (uint32_t)child.own->id,
                          aka_gateways.generation);
    while (!leaves() && (timeout_ms = join_all()) != 0) {
        uint32_t i = 0;

        show_state();
        if (poll(child.channels, aka_gateways.count + 1, timeout_ms) <= 0) {
            continue;
        }
        while (child.channels[i].revents == 0) {
            i++;
        }
        if (&child.channels[i] == signalled) {
            signalled->fd = -1;
        }
        else if (!take_frame(pool, i)) {
            return false;
        }
    }
    return true;
}

/* Only prefork's own connection has a place in the scoreboard. */
static int pre_connection(conn_rec *c, void *socket)
{
    apr_pool_t *pool;

    (void)socket;
    if (!child.parent || child.own || !c->sbh) {
        return DECLINED;
    }
    child.own = c;
    apr_pool_create(&pool, c->pool);
    apr_pool_tag(pool, "transaction");
    if (work(pool) || aka_wakeup_send() != 0) {
        aka_slots_take(slots, (uint32_t)c->id);
        close_channels(AKA_GATEWAYS_MAX);
        raise(AP_SIG_GRACEFUL);
    }
    /* prefork's loop may end it, even if it has only gone to look. */
    set_leaving();
    child.own = NULL;
    c->aborted = 1;
    return DONE;
}

/* mpm_itk's fork goes on with its request, and runs a tenant's code. That must
 * have no way to any other request. A script's fork gets none at all. */
static void after_fork(void)
{
    child.is_disowned = child.is_fork || !aka_gateways.forks_per_request;
    child.is_fork = true;
    close_channels(child.is_disowned ? AKA_GATEWAYS_MAX : child.served);
    if (child.is_disowned) {
        aka_exchange_disown();
    }
}

/* From the parent, the signal means that the whole server is stopping, or else
 * restarting. Only the children are told of that. */
static void on_graceful(int number, siginfo_t *info, void *context)
{
    int saved = errno;

    (void)context;
    if (info && info->si_pid == child.parent) {
        uint32_t latest =
            (uint32_t)ap_scoreboard_image->global->running_generation;

        if (latest == child.seen_generation) {
            aka_generation_move(slots->head, latest, AKA_PHASE_STOPPING);
        }
        child.seen_generation = latest;
        aka_gateways_move(AKA_PHASE_RESTARTING);
    }
    child.channels[aka_gateways.count].fd = INT_MAX;
    child.graceful.sa_handler(number);
    errno = saved;
}

static void child_init(apr_pool_t *pchild, server_rec *s)
{
    struct sigaction graceful = {.sa_sigaction = on_graceful,
                                 .sa_flags = SA_SIGINFO};
    int error;

    (void)pchild;
    if (!aka_gateways.are_on) {
        return;
    }
    error = aka_wakeup_install();
    if (error != 0) {
        ap_log_error(APLOG_MARK, APLOG_ERR, APR_FROM_OS_ERROR(error), s,
                     "AKA0056: this child cannot make a socket, and exits");
        exit(APEXIT_CHILDSICK);
    }
    for (uint32_t i = 0; i <= aka_gateways.count; i++) {
        child.channels[i] = (struct pollfd){-1, POLLIN, 0};
    }
    child.seen_generation = aka_gateways.generation;
    child.parent = getppid();
    /* prefork would count the connections to the wakeup socket. */
    child.connections_left = ap_max_requests_per_child;
    if (s->keep_alive_max > 0) {
        child.requests_left =
            child.connections_left * ((int64_t)s->keep_alive_max + 1);
    }
    ap_max_requests_per_child = 0;
    sigaction(AP_SIG_GRACEFUL, &graceful, &child.graceful);
    pthread_atfork(aka_exchange_prepare_fork, NULL, after_fork);
}

void aka_work_register(void)
{
    /* Before mod_php, which notes the signals' handlers. */
    ap_hook_child_init(child_init, NULL, NULL, APR_HOOK_REALLY_FIRST);
    ap_hook_pre_connection(pre_connection, NULL, NULL,
                           APR_HOOK_REALLY_FIRST - 1);
    aka_exchange_register();
}
