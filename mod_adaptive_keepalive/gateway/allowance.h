/* SPDX-License-Identifier: Apache-2.0 */
/* What a gateway may hold: descriptors, and a part of the memory budget.
 * docs/gateway.md says what happens as each runs out. */
#ifndef AKA_GATEWAY_ALLOWANCE_H
#define AKA_GATEWAY_ALLOWANCE_H

#include "aka/base.h"

/* Whoever takes or frees one of these keeps its count. */
struct aka_holdings {
    int64_t descriptors;  /* of connections and files */
    int64_t input_bytes;  /* in buffers */
    int64_t output_bytes; /* likewise */
    int64_t state_bytes;  /* of connections, TLS, protocols and streams */
};

extern struct aka_holdings aka_holdings;

/* Keeps `*counted` bytes of state on the books, and changes that to `bytes`. */
static inline void aka_allowance_charge(int64_t *counted, int64_t bytes)
{
    aka_holdings.state_bytes += bytes - *counted;
    *counted = bytes;
}

void aka_allowance_set_descriptors(int64_t count);

/* The memory budget of the whole server, and how many gateways share it. */
void aka_allowance_set_budget(int64_t budget_bytes, uint32_t gateways);

/* The most that the input buffers may take together, and again the output's. */
int64_t aka_allowance_buffer_bytes(void);
int64_t aka_allowance_spare_descriptors(void);

/* The part that is in use: of memory, and of whichever is scarcer. At 1,
 * nothing is left. */
double aka_allowance_memory_fill(void);
double aka_allowance_fill(void);

/* Likewise, once so many descriptors have been closed. */
double aka_allowance_fill_without(int64_t descriptors);

/* What is left is for files, and for newcomers that no other gateway takes. */
static inline bool aka_allowance_is_nearly_full(void)
{
    return aka_allowance_fill() >= 7.0 / 8;
}

/* Call now and then. It gives freed memory back to the system. */
void aka_allowance_trim(void);

#endif
