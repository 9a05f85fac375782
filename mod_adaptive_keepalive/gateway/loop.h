/* SPDX-License-Identifier: Apache-2.0 */
/* A gateway's one thread waits here, for descriptors and for deadlines. */
#ifndef AKA_GATEWAY_LOOP_H
#define AKA_GATEWAY_LOOP_H

#include <sys/epoll.h>

#include "aka/heap.h"
#include "aka/list.h"

/* It is embedded in what it is for. A deadline or a post comes as no events. */
struct aka_source {
    void (*on_event)(struct aka_source *source, uint32_t events);
    struct aka_heap_node deadline;
    struct aka_link link; /* among those that are posted, or to be freed */
};

/* As of the last wake. */
extern aka_us aka_loop_now_us;

/* These return false, with errno, if they fail. */
bool aka_loop_start(void);
bool aka_loop_watch(struct aka_source *source, int fd, uint32_t events);
bool aka_loop_rewatch(struct aka_source *source, int fd, uint32_t events);

/* Closing would not do, while a child has the socket too. */
void aka_loop_unwatch(int fd);

/* AKA_NEVER takes its deadline away. */
void aka_loop_wake_at(struct aka_source *source, aka_us due_us);

/* Has it called once, after the sources that are ready now. So it is never
 * called from within whatever has posted it. */
void aka_loop_post(struct aka_source *source);

/* For the first member of something allocated. It gets no more events, and is
 * freed when the iteration is over. */
void aka_loop_free(struct aka_source *source);

/* Waits once, at most until `until_us`, and calls each source that is due. */
void aka_loop_run_once(aka_us until_us);

#endif
