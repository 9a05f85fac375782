/* SPDX-License-Identifier: Apache-2.0 */
/* Reclaiming: closing one idle connection for each client in the listen queue.
 *
 * A worker whose connection is past the learned timeout is reclaimable. Each
 * such worker checks the queue from time to time and decides for itself, so no
 * worker has to wake another. Its rank is the number of reclaimable workers
 * that have been idle for longer. */
#ifndef AKA_RECLAIM_H
#define AKA_RECLAIM_H

#include "policy/pressure.h"

/* Whether the worker with this rank should close its connection now. */
bool aka_reclaim_is_due(struct aka_pressure *pressure,
                        const struct aka_load *load, uint32_t rank,
                        aka_us now_us);

/* Frees the worker for one waiting client. Returns false, and the worker
 * keeps its connection, if the others have just provided for all of them. */
bool aka_reclaim_commit(struct aka_pressure *pressure,
                        const struct aka_load *load, aka_us now_us);

/* The time until the worker's next check. It grows with the rank, so 1,000
 * workers make only about twice as many checks as 100. */
aka_us aka_reclaim_period_us(const struct aka_pressure *pressure,
                             const struct aka_load *load, uint32_t rank,
                             aka_us now_us);

#endif
