/* Wakes one idle worker, in whichever process it is. A bell is a datagram
 * socket with an abstract name, so it needs no signal and no file, and goes
 * away with its process. A ring carries nothing: the shared state says what
 * to do. */
#ifndef AKA_OS_BELL_H
#define AKA_OS_BELL_H

#include "aka/state.h"

/* Returns a descriptor to poll for input, or -1. */
int aka_bell_open(const struct aka_state *state, const struct aka_pool *pool,
                  uint32_t slot);

/* Rings from the caller's own bell, or with -1, from a temporary socket. */
bool aka_bell_ring(int from, const struct aka_state *state,
                   const struct aka_pool *pool, uint32_t slot);

void aka_bell_silence(int bell);

#endif
