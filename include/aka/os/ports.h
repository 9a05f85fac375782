/* SPDX-License-Identifier: Apache-2.0 */
/* The TCP listeners of any process, as /proc shows them. That takes no help
 * from the process, and works in another network namespace. Not for the shim.
 */
#ifndef AKA_OS_PORTS_H
#define AKA_OS_PORTS_H

#include "aka/base.h"

#define AKA_PORTS_MAX 8U

struct aka_ports {
    uint32_t backlog; /* the connections that wait at all of them */
    unsigned count;
    uint16_t numbers[AKA_PORTS_MAX]; /* the first that were found, each once */
    bool has_more;
};

/* All zeroes if /proc does not tell. */
struct aka_ports aka_ports_of(int32_t pid);

#endif
