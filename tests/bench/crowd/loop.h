/* SPDX-License-Identifier: Apache-2.0 */
/* The one event loop: sockets, timers, and a clock that starts at zero. */
#ifndef CROWD_LOOP_H
#define CROWD_LOOP_H

#include <stddef.h>
#include <stdint.h>

#define SECOND_US 1000000

struct callback {
    void (*run)(void *context);
    void *context;
};

/* A zeroed timer is not set. */
struct timer {
    struct callback callback;
    size_t slot;
};

void loop_init(void);
int64_t loop_now_us(void);

/*
 * Edge-triggered, for input and output, until the descriptor is closed. Only a
 * timer may free a callback: events for it may be waiting their turn while
 * another socket's is handled.
 */
void loop_watch(int fd, struct callback *callback);

/* Waits for the next events or timer, and runs them. A signal ends the wait. */
void loop_step(void);

/* How late timers ran on average. It grows when the crowd is short of CPU. */
double loop_mean_lag_ms(void);

/* Setting a timer again moves it. */
void timer_set(struct timer *timer, int64_t delay_us);
void timer_cancel(struct timer *timer);

#endif
