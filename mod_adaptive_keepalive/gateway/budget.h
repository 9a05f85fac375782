/* SPDX-License-Identifier: Apache-2.0 */
/* What the queue needs to keep the memory budget, and what is said of that. */
#ifndef AKA_GATEWAY_BUDGET_H
#define AKA_GATEWAY_BUDGET_H

#include "aka/queue/queue.h"
#include "gateway/gateway.h"

/* In the parent: tells the status whether the budget applies. */
void aka_budget_describe(bool has_gateway);

/* In the parent: what the queues of all generations share. The memory began as
 * zeroes, and is aligned to 64 bytes. */
size_t aka_budget_shared_bytes(void);
void aka_budget_share(void *memory);

/* In the parent: the gateway with that index has exited. */
void aka_budget_forget(uint32_t gateway);

/* The rest is for a gateway. These three are for struct aka_queue_host. */
bool aka_budget_measure(uint32_t slot, struct aka_footprint *footprint);
bool aka_budget_read(int64_t resident_kb, struct aka_allowance *allowance);
bool aka_budget_read_load(struct aka_machine_load *load);

/* Publishes it, and logs a shortage or an excess. */
void aka_budget_report(struct aka_memory_report report);

#endif
