/* A lingering close that needs no worker.
 *
 * Closing a socket whose client then sends something resets the connection,
 * and loses what the client has not received. A parked socket stays open, in
 * a bounded list, until that cannot happen. Safe from any thread. */
#ifndef AKA_OS_PARKING_H
#define AKA_OS_PARKING_H

#include "aka/base.h"

#define AKA_PARKING_BAYS 256U

struct aka_bay {
    _Atomic int entry; /* 1 + an fd; 0: free; -1: a thread is working on it */
    aka_us parked_us;
    aka_us heard_us;
};

/* All zeroes but for `size`, which is at most AKA_PARKING_BAYS. */
struct aka_parking {
    uint32_t size;
    _Atomic uint32_t parked;
    _Atomic aka_us swept_us;
    struct aka_bay bays[AKA_PARKING_BAYS];
};

/* Sends FIN and keeps a duplicate, so that the caller can close `fd` at once.
 * On false nothing was done, and the caller must linger. */
bool aka_park(struct aka_parking *parking, int fd, aka_us now_us);

/* Closes those that are done. Call often: it limits its own rate. */
void aka_parking_sweep(struct aka_parking *parking, aka_us now_us);

/* Closes all, before the process exits. It blocks, for as long as a stock
 * linger would, while any has data to deliver. */
void aka_parking_drain(struct aka_parking *parking);

#endif
