/* SPDX-License-Identifier: Apache-2.0 */
/* Taking newcomers. The last gateway of a generation is a standby, and takes
 * them only while another cannot. Those that none takes wait in the listen
 * queue, as on stock. */
#ifndef AKA_GATEWAY_ACCEPT_H
#define AKA_GATEWAY_ACCEPT_H

#include <stdbool.h>

void aka_accept_start(void);

/* Opens or shuts the listeners, as the allowance and the other gateways
 * require. Before the first child has come, a stop would leave a newcomer with
 * none. */
void aka_accept_review(bool has_had_child);
bool aka_accept_is_open(void);
void aka_accept_stop(void);

#endif
