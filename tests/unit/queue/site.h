/* SPDX-License-Identifier: Apache-2.0 */
/* A prefork pool on a small machine, in steps of a millisecond. Real queues
 * dispatch to it, or for comparison, stock's listen queue. There is one site at
 * a time. */
#ifndef AKA_SITE_H
#define AKA_SITE_H

#include "aka/queue/queue.h"

#define SITE_FOR_EVER 10000000
#define SITE_STEP_MS 10 /* of a flow's histogram */
#define SITE_STEPS 3000

/* What a request does, in this order. */
struct script {
    bool takes_lock;   /* its flow's, to its end */
    bool uses_backend; /* it waits for one of the backend's workers */
    int first_sleep_ms;
    int cpu_ms; /* while it grows */
    int mb;
    bool keeps_memory;
    int database_ms; /* asleep, while another process computes for it */
    struct flow *calls;
    int sleep_ms;
    int spread_percent; /* by which each request's times may differ */
};

/* Clients of one kind. A test may change it while the site runs. */
struct flow {
    const char *host;

    /* A * stands for a word that is new each time, and a ~ for one of `words`.
     */
    const char *path;
    int words;
    struct script script;
    struct aka_rule rule;
    bool is_post;
    bool is_local;
    bool is_stalled;   /* its requests hang until this is cleared */
    bool is_http2;     /* on one connection */
    int addresses;     /* 1 if left out */
    const char *agent; /* a browser's if it is left out */
    int gateway;       /* from 1, or any if it is left out */
    int clients;       /* that ask again when they are answered */
    int pause_ms;      /* after this, on average */
    int period_ms;     /* between others, that ask once */
    double rate;    /* or else how many of those come in a second, at random */
    int give_up_ms; /* 0 for never */
    struct flow *then; /* what a client asks for once it is answered */

    int sent;
    int answered; /* while the client still waited */
    int ended;
    int refused;
    int running;
    int most_running;
    int longest_ms;
    int64_t total_ms;
    int steps[SITE_STEPS];

    int open;
    int pausing;
    int id;
    bool is_locked;
    uint64_t seed;
};

struct site_options {
    int workers;
    bool is_on_demand; /* as on Debian; otherwise all are started */
    bool is_stock;     /* first come, first served */
    bool is_behind_proxy;
    int budget_mb; /* 0 for plenty */
    int cpus;      /* 2 if left out */
    int gateways;  /* 1 if left out */
    int timeout_s; /* 300 if left out */
    int backlog;   /* 512 if left out */
    int backend_workers;
    uint64_t seed;
};

struct site_work {
    double cpu_s;
    double worker_s; /* but for their waits for a CPU or the backend */
};

void site_start(struct site_options options);
int site_stop(void **state);

/* It must last until the site is stopped. */
void site_add(struct flow *flow);
void site_burst(struct flow *flow, int count);
void site_run(int ms);

/* Busy threads of an unrelated program. */
void site_set_neighbours(int count);

/* Connections of another server in the backend's listen queue. */
void site_set_foreign_backlog(int count);

/* New gateways take the newcomers, and new children all that has not started.
 */
void site_restart(void);

/* Overwrites that many random words of the shared block, as a child could. */
void site_damage(int words);

/* Zeroes the figures of every flow, the work and the peak. */
void site_measure_afresh(void);
struct site_work site_work(void);
int site_peak_mb(void);
int site_children(void);
int site_retired(void);
struct aka_queue *site_queue(void);

static inline int flow_mean_ms(const struct flow *flow)
{
    return flow->answered ? (int)(flow->total_ms / flow->answered) : INT32_MAX;
}

/* The time within which that many percent of those sent were answered. */
int flow_percentile_ms(const struct flow *flow, int percent);

#endif
