/* SPDX-License-Identifier: Apache-2.0 */
/* A prefork pool on a small machine, in steps of a millisecond, with real
 * queues in front of it. There is one site at a time. */
#ifndef AKA_SITE_H
#define AKA_SITE_H

#include "aka/queue/queue.h"

#define SITE_FOR_EVER 10000000

/* What a request does: sleep, compute while it grows, call, and sleep. */
struct script {
    int first_sleep_ms;
    int cpu_ms;
    int mb;
    bool keeps_memory;
    struct flow *calls;
    int sleep_ms;
};

/* Clients of one kind. A test may change the script while the site runs. */
struct flow {
    const char *path; /* a * stands for a number that is new each time */
    struct script script;
    bool is_post;
    bool is_own;    /* the queue is told that the server sent it */
    int addresses;  /* 1 if left out */
    int clients;    /* that ask again as soon as they are answered */
    int period_ms;  /* between others, that ask once */
    int give_up_ms; /* 0 for never */

    int sent;
    int answered;
    int refused;
    int running;
    int most_running;
    int longest_ms;
    int64_t total_ms;

    int open;
    int id;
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
};

void site_start(struct site_options options);
int site_stop(void **state);

/* It must last until the site is stopped. */
void site_add(struct flow *flow);
void site_burst(struct flow *flow, int count);
void site_run(int ms);

/* Zeroes the figures of every flow, and the peak. */
void site_measure_afresh(void);
int site_peak_mb(void);
int site_retired(void);
struct aka_queue *site_queue(void);

static inline int flow_mean_ms(const struct flow *flow)
{
    return flow->answered ? (int)(flow->total_ms / flow->answered) : INT32_MAX;
}

#endif
