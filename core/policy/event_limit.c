#include "aka/event_limit.h"

uint32_t aka_event_excess(uint32_t connections, uint32_t threads,
                          uint32_t busy_threads, uint32_t factor)
{
    /* The MPM's own limit, were a few more threads to become busy. */
    int64_t margin = aka_max(threads / 8, 2);
    int64_t idle = aka_max((int64_t)threads - busy_threads - margin, 0);

    return (uint32_t)aka_max((int64_t)connections - threads - idle * factor, 0);
}

bool aka_event_is_ample(uint32_t connections, uint32_t threads,
                        uint32_t busy_threads, uint32_t factor)
{
    return aka_event_excess(connections + connections / 3 + 1, threads,
                            busy_threads, factor)
           == 0;
}
