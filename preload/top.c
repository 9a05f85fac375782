/* SPDX-License-Identifier: Apache-2.0 */
/* The shim notes no requests, so it has none to rank. This takes the place of
 * the core's ranking, which allocates memory, as a hook must never do. */
#include <string.h>

#include "aka/state/top.h"

void aka_top_read(const struct aka_state *state, struct aka_top *top,
                  aka_us now_us)
{
    (void)state;
    (void)now_us;
    memset(top, 0, sizeof *top);
}
