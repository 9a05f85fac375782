/* SPDX-License-Identifier: Apache-2.0 */
#include "gateway/loop.h"

#include <stdlib.h>

#include "aka/os/clock.h"

#define EVENTS_MAX 256

aka_us aka_loop_now_us;

static int set;
static struct aka_heap_node *deadlines;
static struct aka_link posted = AKA_EMPTY_LIST(posted);
static struct aka_link to_free = AKA_EMPTY_LIST(to_free);

bool aka_loop_start(void)
{
    aka_loop_now_us = aka_now_us();
    set = epoll_create1(EPOLL_CLOEXEC);
    return set >= 0;
}

static bool control(int what, struct aka_source *source, int fd,
                    uint32_t events)
{
    return epoll_ctl(set, what, fd, &(struct epoll_event){events, {source}})
           == 0;
}

bool aka_loop_watch(struct aka_source *source, int fd, uint32_t events)
{
    return control(EPOLL_CTL_ADD, source, fd, events);
}

bool aka_loop_rewatch(struct aka_source *source, int fd, uint32_t events)
{
    return control(EPOLL_CTL_MOD, source, fd, events);
}

void aka_loop_unwatch(int fd)
{
    control(EPOLL_CTL_DEL, NULL, fd, 0);
}

void aka_loop_wake_at(struct aka_source *source, aka_us due_us)
{
    aka_timer_set(&deadlines, &source->deadline,
                  aka_max(due_us, aka_loop_now_us));
}

void aka_loop_post(struct aka_source *source)
{
    if (!source->link.next) {
        aka_link_before(&posted, &source->link);
    }
}

void aka_loop_free(struct aka_source *source)
{
    aka_loop_wake_at(source, AKA_NEVER);
    source->on_event = NULL;
    aka_unlink(&source->link);
    aka_link_before(&to_free, &source->link);
}

static int timeout_ms(aka_us until_us)
{
    aka_us wait_us =
        aka_min(until_us, aka_timers_due_us(deadlines)) - aka_loop_now_us;

    return aka_list_is_empty(&posted)
               ? (int)((aka_max(wait_us, 0) + AKA_MS - 1) / AKA_MS)
               : 0;
}

static struct aka_source *take_first(struct aka_link *list)
{
    struct aka_link *first = list->next;

    aka_unlink(first);
    return AKA_CONTAINER_OF(first, struct aka_source, link);
}

/* Those that are posted meanwhile go behind the mark, to the next iteration. */
static void call_posted(void)
{
    static struct aka_link mark;

    aka_link_before(&posted, &mark);
    while (posted.next != &mark) {
        struct aka_source *source = take_first(&posted);

        source->on_event(source, 0);
    }
    aka_unlink(&mark);
}

void aka_loop_run_once(aka_us until_us)
{
    struct epoll_event events[EVENTS_MAX];
    int count = epoll_wait(set, events, EVENTS_MAX, timeout_ms(until_us));

    aka_loop_now_us = aka_now_us();
    for (int i = 0; i < count; i++) {
        struct aka_source *source = events[i].data.ptr;

        if (source->on_event) {
            source->on_event(source, events[i].events);
        }
    }
    for (int i = 0;
         i < EVENTS_MAX && aka_timers_due_us(deadlines) <= aka_loop_now_us;
         i++) {
        struct aka_source *source =
            AKA_CONTAINER_OF(deadlines, struct aka_source, deadline);

        aka_loop_wake_at(source, AKA_NEVER);
        aka_loop_post(source);
    }
    call_posted();
    for (struct aka_link *link = to_free.next; link != &to_free;) {
        struct aka_source *source =
            AKA_CONTAINER_OF(link, struct aka_source, link);

        link = link->next;
        free(source);
    }
    aka_list_init(&to_free);
}
