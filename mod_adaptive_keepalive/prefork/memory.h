/* SPDX-License-Identifier: Apache-2.0 */
/* The memory budget, as prefork's children keep it. See aka/memory.h. */
#ifndef AKA_PREFORK_MEMORY_H
#define AKA_PREFORK_MEMORY_H

#include "common/module.h"

void aka_budget_register(void);

/* Call in the parent, once the state is set up and described. */
void aka_budget_configure(apr_pool_t *pconf, server_rec *main_server);

/* Call in child_init. It returns when the child fits, or is to exit. */
void aka_budget_admit(apr_pool_t *pchild);

#endif
