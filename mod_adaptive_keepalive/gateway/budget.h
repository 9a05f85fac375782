/* SPDX-License-Identifier: Apache-2.0 */
/* What the queue needs to keep the memory budget, and what is said of that. */
#ifndef AKA_GATEWAY_BUDGET_H
#define AKA_GATEWAY_BUDGET_H

#include "gateway/gateway.h"

/* In the parent: tells the status whether the budget applies. */
void aka_budget_describe(bool has_gateway);

/* In the parent: fills in aka_gateways.usages and the seed. Returns 0 or an
 * errno value. */
int aka_budget_share(apr_pool_t *pconf);

/* The rest is for a gateway. These two are for struct aka_queue_host. */
bool aka_budget_measure(uint32_t slot, struct aka_footprint *footprint);
bool aka_budget_read(int64_t resident_kb, struct aka_allowance *allowance);

/* Publishes it, and logs a shortage or an excess. */
void aka_budget_report(struct aka_memory_report report);

#endif
