/* SPDX-License-Identifier: Apache-2.0 */
/* A simulated prefork server, and a closed loop of users who browse it. The
 * children run the real core, aka_wait_poll() included, on a fake kernel. */
#ifndef AKA_SIM_H
#define AKA_SIM_H

#include "../unit.h"

#include "aka/runtime/wait.h"

#define SIM_USERS_MAX 1024U
#define SIM_CHILDREN_MAX 512U
#define SIM_PAGES_MAX 65536U
#define SIM_CEILING_US (5 * AKA_SECOND)

#define FOR_EACH_SEED(seed) for (uint64_t seed = 1; (seed) <= 3; (seed)++)

/* A kind of user. Round trips, pauses and scripts are log-normal, and think
 * times are Pareto, from `think_ms` up to a minute. */
struct sim_kind {
    double round_trip_ms; /* medians */
    double pause_ms;
    double pause_sigma;
    double think_ms;
    unsigned objects; /* a page has from half to one and a half times this */
    unsigned traits;
    bool is_measured; /* counts toward requests and page times */
    bool hangs_up;    /* after each response */

    /* A page's first object is a script, and the others are files. */
    double file_ms;
    double script_ms;
    double slow_ms;
    double slow_share; /* of scripts */
    double form_share; /* the same: those that are a POST */
};

enum sim_server {
    SIM_MODULE,
    SIM_SHIM, /* cannot announce a close */
    SIM_STOCK,
    SIM_ORACLE /* no policy: users close after their last object */
};

enum sim_step {
    SIM_AWAY,
    SIM_PAUSING,
    SIM_CONNECTING,
    SIM_QUEUED,
    SIM_GREETING, /* accepted, and in its TLS handshake */
    SIM_ASKING,   /* its request has come */
    SIM_RUNNING
};

struct sim_request {
    bool is_form;
    aka_us duration_us;
};

struct sim_user {
    struct aka_connection connection; /* first, for sim_user_of() */
    const struct sim_kind *kind;
    uint64_t seed;
    aka_us round_trip_us;
    enum sim_step step;
    aka_us next_us;   /* when the server sees its next move, or saw the last */
    aka_us closed_us; /* when the server last closed on it without notice */
    aka_us page_us;   /* when its page began */
    unsigned objects_left;
    struct sim_request request;
    struct sim_child *child; /* NULL while it has no connection */
    aka_us sure_until_us;    /* by what its last response was told */
    bool is_protected;       /* by what it has sent */
};

struct sim_child {
    struct aka_process process;
    struct aka_worker worker;
    struct sim_user *user;
    aka_us until_us; /* the end of its request, or of the server's timeout */
};

/* What will make a child run again. */
struct sim_alarm {
    aka_us at_us;
    bool on_newcomer;
};

struct sim_result {
    double requests_per_s;
    double page_ms; /* the median */
    double page_p95_ms;
    double races_per_1000;
    double announced_share;
    uint64_t requests;
    uint64_t races;
    uint64_t announced;
    uint64_t closed_early;
    aka_us longest_queued_us;

    /* The extremes, looked at once a second. */
    aka_us timeout_low_us;
    aka_us timeout_high_us;
    double share_low;
    double share_high;

    /* Broken promises. */
    uint64_t protected_cut;
    uint64_t cut_before_sure;
};

struct sim {
    enum sim_server server;
    struct aka_settings settings;
    struct aka_state state;
    aka_us handshake_us; /* what each one under way adds to the next */
    uint64_t seed;
    aka_us now_us;

    struct sim_child children[SIM_CHILDREN_MAX];
    struct sim_alarm alarms[SIM_CHILDREN_MAX];
    unsigned child_count;
    unsigned current; /* the child that is on the CPU */

    struct sim_user users[SIM_USERS_MAX];
    unsigned user_count;
    aka_us moves_us[SIM_USERS_MAX]; /* when each is next to be looked at */
    unsigned queue[SIM_USERS_MAX];
    unsigned queue_head;
    unsigned queue_length;

    /* Since the run began. */
    struct sim_result result;
    aka_us began_us;
    aka_us pages_us[SIM_PAGES_MAX];
    unsigned pages;
};

/* sim.c. There is one simulation at a time. */
extern struct sim sim;
extern const struct sim_kind sim_near;
extern const struct sim_kind sim_far;

void sim_start(enum sim_server server, const char *policy, uint32_t children,
               uint64_t seed);
struct sim_result sim_run(unsigned seconds);

/* users.c. They arrive within the next second. `kind` must outlive them. */
void sim_add_users(const struct sim_kind *kind, unsigned count);

/* Those from this index on hang up and never come back. */
void sim_dismiss_users(unsigned first);

void sim_user_move(struct sim_user *user);

/* What a child does to a user. The first returns NULL if nobody is queued. */
struct sim_user *sim_user_accept(struct sim_child *child);
void sim_user_run(struct sim_user *user);
void sim_user_answer(struct sim_user *user);
void sim_user_cut(struct sim_user *user, bool is_early);

static inline struct sim_user *sim_user_of(struct aka_connection *connection)
{
    return (struct sim_user *)connection;
}

/* child.c. The first two are for `sim.current`. */
void sim_child_start(void);
void sim_child_run(void);
void sim_child_close(struct sim_user *user, enum aka_ending ending);

static inline void sim_child_wake(const struct sim_child *child)
{
    sim.alarms[child - sim.children].at_us = 0;
}

/* kernel.c. It sets the child's alarm, and then fails as if interrupted. */
aka_ppoll_fn sim_ppoll;

#endif
