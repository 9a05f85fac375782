/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the environment and makes the shared state, once, before main(). That
 * way it outlasts daemonising, a change of user and graceful restarts. */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aka/state/region.h"
#include "aka/str.h"
#include "fds.h"
#include "real.h"

/* Set after a complaint, so that what the program starts does not repeat it. */
#define COMPLAINED_VARIABLE "LIBAKA_COMPLAINED"

#define MESSAGE_SIZE 512

/* The server's size is not known yet. Only the pages in use take memory. */
static const struct aka_shape shape = {
    .vhosts = 1, .groups = 32, .records = 32768};

/* The gateway and the memory budget are the module's alone. */
static const char *const variables[AKA_SETTINGS] = {
    [AKA_SETTING_MODE] = "AKA_MODE",     [AKA_SETTING_POLICY] = "AKA_POLICY",
    [AKA_SETTING_MIN] = "AKA_MIN",       [AKA_SETTING_PROTECT] = "AKA_PROTECT",
    [AKA_SETTING_SERVER] = "AKA_SERVER",
};

enum role {
    ROLE_UNDECIDED,
    ROLE_STARTING,
    ROLE_SERVING,
    ROLE_INACTIVE
};

struct aka_shim aka_shim;
static _Atomic enum role role;
static struct aka_state *const state = &aka_shim.process.state;

static void tell_once(const char *code, const char *message,
                      const char *consequence)
{
    if (!getenv(COMPLAINED_VARIABLE)) {
        (void)fprintf(stderr, "libaka: %s: %s%s\n", code, message, consequence);
        (void)setenv(COMPLAINED_VARIABLE, "1", 1);
    }
}

static void complain(const char *code, const char *message)
{
    tell_once(code, message, "; keep-alive stays as stock");
}

/* A variable that is empty counts as unset, as it does for the shell. */
static const char *value_of(enum aka_setting which)
{
    const char *value = variables[which] ? getenv(variables[which]) : NULL;

    return value && aka_str_trimmed(value).length > 0 ? value : NULL;
}

static bool read_settings(struct aka_settings *settings)
{
    static struct aka_range ranges[AKA_RANGES_MAX];
    bool is_valid = true;

    aka_settings_init(settings);
    aka_settings_store_ranges(settings, ranges, AKA_RANGES_MAX);
    for (enum aka_setting which = 0; which < AKA_SETTINGS; which++) {
        const char *value = value_of(which);
        struct aka_refusal refusal;
        char message[MESSAGE_SIZE];

        if (value && !aka_settings_parse(settings, which, value, &refusal)) {
            aka_refusal_format(&refusal, variables[which], value, message,
                               sizeof message);
            complain("AKA0022", message);
            is_valid = false;
        }
    }
    return is_valid;
}

/* Comes last, so that a warning never takes the place of a complaint. */
static void warn_of_mistakes(void)
{
    for (enum aka_setting which = 0; which < AKA_SETTINGS; which++) {
        const char *value = value_of(which);
        char message[MESSAGE_SIZE];

        if (value
            && aka_settings_check(which, variables[which], value, 0, message,
                                  sizeof message)
                   != AKA_MISTAKE_NONE) {
            tell_once("AKA0020", message, "");
        }
    }
}

/* Publishes why the shim is inactive, if it is. */
static bool survey(struct aka_process_options *options)
{
    enum aka_inactive reason = aka_shim.recogniser->survey(options);
    enum aka_inactive before = aka_state_inactive(state);

    if (reason != AKA_ACTIVE) {
        aka_state_set_inactive(state, reason);
    }
    else if (before == AKA_INACTIVE_EVENT_MPM || before == AKA_INACTIVE_MODULE
             || before == AKA_INACTIVE_FORKS) {
        aka_state_set_inactive(state, AKA_INACTIVE_NO_WAIT);
    }
    return reason == AKA_ACTIVE && aka_shim.settings.mode != AKA_MODE_OFF;
}

/* Surveying here lets akactl explain a server that has had no request yet. */
static void after_fork(void)
{
    int set = aka_listeners_fd(&aka_shim.process.listeners);
    int saved_errno = errno;

    aka_fd_disown_all();
    aka_listeners_forget(&aka_shim.process.listeners);
    if (set >= 0) {
        REAL(close)(set);
    }
    aka_shim.acceptor = (struct aka_worker){0};
    AKA_STORE(&aka_shim.queued, 0);
    if (atomic_exchange(&role, ROLE_UNDECIDED) == ROLE_UNDECIDED) {
        survey(&(struct aka_process_options){0});
    }
    errno = saved_errno;
}

static enum role start_serving(int listener)
{
    struct aka_process_options options = {.ppoll = REAL(ppoll)};

    if (!aka_shim_note_listener(listener)) {
        return ROLE_UNDECIDED;
    }
    aka_state_set_listening(state);
    if (!survey(&options)) {
        return ROLE_INACTIVE;
    }
    AKA_STORE(&aka_shim.pid, getpid());
    aka_shim_watch_listeners(listener);
    aka_process_start(&aka_shim.process, &options);
    if (aka_shim_needs_every_call()) {
        aka_worker_take(&aka_shim.acceptor, &aka_shim.process.group,
                        AKA_WORKER_SERVING);
        aka_worker_set_threads(&aka_shim.acceptor, 0);
    }
    return ROLE_SERVING;
}

/* A thread that comes second waits, once in the process's life. */
bool aka_shim_serves(int listener)
{
    enum role undecided = ROLE_UNDECIDED;

    if (atomic_load(&role) == ROLE_UNDECIDED
        && atomic_compare_exchange_strong(&role, &undecided, ROLE_STARTING)) {
        atomic_store(&role, start_serving(listener));
    }
    while (atomic_load(&role) == ROLE_STARTING) {
        sched_yield();
    }
    return atomic_load(&role) == ROLE_SERVING
           && aka_shim_watch_listeners(listener);
}

static bool make_state(bool is_valid)
{
    const struct aka_vhost_entry server = {
        program_invocation_short_name, &aka_shim.settings,
        AKA_ASSUMED_CEILING_US, &(uint32_t){0}};
    struct aka_region region;
    char message[MESSAGE_SIZE];
    int error = aka_region_create(&region, state, shape);

    if (error != 0) {
        (void)snprintf(message, sizeof message,
                       "cannot create shared memory: %s", strerror(error));
        complain("AKA0003", message);
        return false;
    }
    aka_state_describe(state, AKA_VARIANT_SHIM, AKA_MODEL_UNKNOWN, 0);
    aka_state_set_inactive(state, is_valid ? AKA_INACTIVE_NO_WAIT
                                           : AKA_INACTIVE_SETTINGS);
    aka_state_place_vhosts(state, &server, 1, &(bool){false});
    return true;
}

/* httpd gets its own whatever was asked for, as that one also sees TLS. */
static const struct aka_recogniser *choose_recogniser(enum aka_server server)
{
    const struct aka_recogniser *recogniser = aka_httpd_recogniser();

    if (!recogniser && server == AKA_SERVER_HTTP1) {
        return aka_http1_recogniser();
    }
    return recogniser;
}

__attribute__((constructor)) static void start(void)
{
    const struct aka_recogniser *recogniser;
    int saved_errno = errno;
    bool is_valid;

    aka_real_find_all();
    is_valid = read_settings(&aka_shim.settings);
    recogniser = choose_recogniser(aka_shim.settings.server);
    if (recogniser && make_state(is_valid) && is_valid
        && pthread_atfork(NULL, NULL, after_fork) == 0) {
        aka_shim.recogniser = recogniser;
        warn_of_mistakes();
    }
    errno = saved_errno;
}
