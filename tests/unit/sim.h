/* A simulated server with a worker for each connection, driven by the real
 * core on a fake clock, and a closed loop of users who browse it. */
#ifndef AKA_SIM_H
#define AKA_SIM_H

#include "unit.h"

#define SIM_USERS_MAX 1024U
#define SIM_PAGES_MAX 65536U

/* A kind of user. Round trips and pauses are log-normal, and think times are
 * Pareto, from `think_ms` up to a minute. */
struct sim_kind {
    double round_trip_ms; /* medians */
    double pause_ms;
    double pause_sigma;
    double think_ms;
    unsigned objects; /* a page has from half to one and a half times this */
    unsigned traits;
    bool is_measured; /* counts toward the results */
};

enum sim_server {
    SIM_MODULE,
    SIM_SHIM,  /* cannot announce a close */
    SIM_ORACLE /* no policy: users close after their last object */
};

enum sim_step {
    SIM_AWAY,
    SIM_PAUSING,
    SIM_CONNECTING,
    SIM_QUEUED,
    SIM_GREETING
};

struct sim_user {
    const struct sim_kind *kind;
    uint64_t seed;
    aka_us round_trip_us;
    enum sim_step step;
    aka_us next_us;   /* when the server sees its next move */
    aka_us closed_us; /* when the server last closed on it */
    aka_us page_us;   /* when its page began */
    unsigned objects_left;
    bool is_connected;
    bool is_ripe;
    struct aka_tenancy tenancy;
};

struct sim_result {
    double requests_per_s;
    double page_ms; /* the median */
    double races_per_1000;
    double announced_share;
    uint64_t closed_early;
    aka_us longest_queued_us;

    /* The extremes, looked at once a second. */
    aka_us timeout_low_us;
    aka_us timeout_high_us;
    double share_low;
    double share_high;
};

struct sim {
    enum sim_server server;
    struct aka_settings settings;
    struct aka_state state;
    struct aka_pool pool;
    struct aka_watch watch;
    uint32_t workers;
    uint32_t busy;
    aka_us handshake_us; /* what each one under way adds to the next */
    uint64_t seed;
    aka_us now_us;

    struct sim_user users[SIM_USERS_MAX];
    unsigned user_count;
    unsigned queue[SIM_USERS_MAX];
    unsigned queue_head;
    unsigned queue_length;

    /* Since the run began. */
    uint64_t requests;
    uint64_t races;
    uint64_t announced;
    aka_us longest_queued_us;
    aka_us began_us;
    aka_us pages_us[SIM_PAGES_MAX];
    unsigned pages;
};

extern const struct sim_kind sim_near;
extern const struct sim_kind sim_far;

struct sim *sim_new(enum sim_server server, const char *policy,
                    uint32_t workers, uint64_t seed);
void sim_free(struct sim *sim);

/* They arrive within the next second. `kind` must outlive the simulation. */
void sim_add_users(struct sim *sim, const struct sim_kind *kind,
                   unsigned count);

/* Those from this index on hang up and never come back. */
void sim_dismiss_users(struct sim *sim, unsigned first);

struct sim_result sim_run(struct sim *sim, unsigned seconds);

#endif
