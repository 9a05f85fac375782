/* SPDX-License-Identifier: Apache-2.0 */
#include "loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <time.h>

#include "fatal.h"

/* epoll counts in milliseconds. Rounding to the nearest keeps the delays
 * unbiased. */
#define SLACK_US 500
#define MAX_WAIT_MS 1000
#define MAX_EVENTS 256

struct entry {
    int64_t due_us;
    struct timer *timer;
};

static int epoll_fd;
static int64_t origin_us;
static int64_t lag_us;
static int64_t timers_run;

/* A binary min-heap in slots 1 to heap_size. */
static struct entry *heap;
static size_t heap_size;
static size_t heap_capacity;

int64_t loop_now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * SECOND_US + now.tv_nsec / 1000 - origin_us;
}

void loop_init(void)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0) {
        fatal("epoll_create1");
    }
    origin_us = loop_now_us();
}

void loop_watch(int fd, struct callback *callback)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET,
                                .data.ptr = callback};

    if (epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) < 0) {
        fatal("epoll_ctl");
    }
}

static void put(size_t slot, struct entry entry)
{
    heap[slot] = entry;
    entry.timer->slot = slot;
}

/* Fills the hole at `slot`, moving it up or down to where `entry` belongs. */
static void settle(size_t slot, struct entry entry)
{
    while (slot > 1 && heap[slot / 2].due_us > entry.due_us) {
        put(slot, heap[slot / 2]);
        slot /= 2;
    }
    for (size_t child = 2 * slot; child <= heap_size; child = 2 * slot) {
        if (child < heap_size && heap[child + 1].due_us < heap[child].due_us) {
            child++;
        }
        if (heap[child].due_us >= entry.due_us) {
            break;
        }
        put(slot, heap[child]);
        slot = child;
    }
    put(slot, entry);
}

void timer_set(struct timer *timer, int64_t delay_us)
{
    if (!timer->slot) {
        heap = make_room(heap, heap_size + 1, &heap_capacity, sizeof *heap);
        timer->slot = ++heap_size;
    }
    settle(
        timer->slot,
        (struct entry){loop_now_us() + (delay_us > 0 ? delay_us : 0), timer});
}

void timer_cancel(struct timer *timer)
{
    if (!timer->slot) {
        return;
    }

    struct entry last = heap[heap_size--];
    if (last.timer != timer) {
        settle(timer->slot, last);
    }
    timer->slot = 0;
}

static int wait_ms(void)
{
    int64_t left_ms = heap_size
                          ? (heap[1].due_us - loop_now_us() + SLACK_US) / 1000
                          : MAX_WAIT_MS;

    if (left_ms < 0) {
        return 0;
    }
    return left_ms < MAX_WAIT_MS ? (int)left_ms : MAX_WAIT_MS;
}

static void run_timers(void)
{
    int64_t now_us = loop_now_us();

    while (heap_size && heap[1].due_us < now_us + SLACK_US) {
        struct timer *timer = heap[1].timer;

        lag_us += loop_now_us() - heap[1].due_us;
        timers_run++;
        timer_cancel(timer);
        timer->callback.run(timer->callback.context);
    }
}

void loop_step(void)
{
    struct epoll_event events[MAX_EVENTS];
    int count = epoll_wait(epoll_fd, events, MAX_EVENTS, wait_ms());

    if (count < 0 && errno != EINTR) {
        fatal("epoll_wait");
    }
    for (int i = 0; i < count; i++) {
        const struct callback *callback = events[i].data.ptr;

        callback->run(callback->context);
    }
    run_timers();
}

double loop_mean_lag_ms(void)
{
    return timers_run ? (double)lag_us / (double)timers_run / 1000 : 0;
}
