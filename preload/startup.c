/* Reads the environment and makes the shared state, once, before main(). That
 * way it outlasts daemonising, a change of user and graceful restarts. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aka/os/region.h"
#include "aka/words.h"
#include "fds.h"
#include "real.h"

/* Set after a complaint, so that what the program starts does not repeat it. */
#define COMPLAINED_VARIABLE "LIBAKA_COMPLAINED"

#define MESSAGE_SIZE 512

/* The server's size is not known yet. Only the pages in use take memory. */
static const struct aka_shape shape = {
    .learners = 1, .pools = 32, .slots = 32768};

/* Sharing and the memory budget are the module's alone. */
static const char *const variables[AKA_SETTINGS] = {
    [AKA_SETTING_MODE] = "AKA_MODE",     [AKA_SETTING_POLICY] = "AKA_POLICY",
    [AKA_SETTING_MIN] = "AKA_MIN",       [AKA_SETTING_PROTECT] = "AKA_PROTECT",
    [AKA_SETTING_SERVER] = "AKA_SERVER",
};

enum role {
    ROLE_UNDECIDED,
    ROLE_SERVING,
    ROLE_INACTIVE
};

struct aka_shim aka_shim;
static _Atomic enum role role;

static void tell_once(const char *message, const char *consequence)
{
    if (!getenv(COMPLAINED_VARIABLE)) {
        (void)fprintf(stderr, "libaka: %s%s\n", message, consequence);
        (void)setenv(COMPLAINED_VARIABLE, "1", 1);
    }
}

static void complain(const char *message)
{
    tell_once(message, "; keep-alive stays as stock");
}

/* A variable that is empty counts as unset, as it does for the shell. */
static const char *value_of(enum aka_setting which)
{
    const char *value = variables[which] ? getenv(variables[which]) : NULL;

    return value && aka_word_trimmed(value).length > 0 ? value : NULL;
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
            complain(message);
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
            tell_once(message, "");
        }
    }
}

/* Publishes why the shim is inactive, if it is. */
static bool survey(uint32_t *pool_capacity)
{
    _Atomic uint32_t *published = &aka_shim.host.state.header->inactive;
    enum aka_inactive reason = aka_shim.recogniser->survey(pool_capacity);
    uint32_t before = AKA_LOAD(published);

    if (reason != AKA_ACTIVE) {
        AKA_STORE(published, reason);
    }
    else if (before == AKA_INACTIVE_EVENT_MPM
             || before == AKA_INACTIVE_MODULE) {
        AKA_STORE(published, AKA_INACTIVE_NO_WAIT);
    }
    return reason == AKA_ACTIVE && aka_shim.settings.mode != AKA_MODE_OFF;
}

/* Surveying here lets akactl explain a server that has had no request yet. */
static void after_fork(void)
{
    uint32_t capacity = 0;
    int saved_errno = errno;

    aka_fd_disown_all();
    if (atomic_exchange(&role, ROLE_UNDECIDED) == ROLE_UNDECIDED) {
        survey(&capacity);
    }
    errno = saved_errno;
}

bool aka_shim_serves(int listener)
{
    struct aka_host *host = &aka_shim.host;
    uint32_t capacity = 0;

    if (AKA_LOAD(&role) == ROLE_INACTIVE
        || (!aka_listeners_has(&host->listeners, listener)
            && !aka_listeners_add(&host->listeners, listener))) {
        return false;
    }
    /* Two threads may both get here. They come to the same result. */
    if (atomic_load(&role) == ROLE_UNDECIDED) {
        bool is_active = survey(&capacity);

        AKA_STORE(&host->state.header->listening, 1);
        aka_host_start(host, capacity);
        atomic_store(&role, is_active ? ROLE_SERVING : ROLE_INACTIVE);
    }
    return atomic_load(&role) == ROLE_SERVING;
}

static bool make_state(struct aka_state *state, bool is_valid)
{
    struct aka_region region;
    char message[MESSAGE_SIZE];
    int error = aka_region_create(&region, state, shape);

    if (error != 0) {
        (void)snprintf(message, sizeof message,
                       "cannot create shared memory: %s", strerror(error));
        complain(message);
        return false;
    }
    AKA_STORE(&state->header->host, AKA_HOST_SHIM);
    AKA_STORE(&state->header->inactive,
              is_valid ? AKA_INACTIVE_NO_WAIT : AKA_INACTIVE_SETTINGS);
    aka_learner_configure(state->learners, program_invocation_short_name,
                          &aka_shim.settings, AKA_ASSUMED_CEILING_US);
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
    if (recogniser && make_state(&aka_shim.host.state, is_valid) && is_valid
        && pthread_atfork(NULL, NULL, after_fork) == 0) {
        aka_shim.host.ppoll = REAL(ppoll);
        aka_shim.host.stops_with_listeners = !recogniser->needs_every_call;
        aka_shim.recogniser = recogniser;
        warn_of_mistakes();
    }
    errno = saved_errno;
}
