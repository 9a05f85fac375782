/* SPDX-License-Identifier: Apache-2.0 */
/* The gateways, as httpd's parent sees them. */
#ifndef AKA_GATEWAY_PROCESS_H
#define AKA_GATEWAY_PROCESS_H

#include "common/module.h"

/* The exit statuses of a gateway that cannot run. None is one of httpd's. */
enum aka_gateway_failure {
    AKA_NO_PRIVILEGES = 32,
    AKA_NO_DESCRIPTORS,
    AKA_NO_RESOURCES
};

/* supervisor.c: the parent starts, replaces and stops them. */
void aka_supervisor_register(void);

/* process.c: a fork of the parent becomes one. Returns its exit status. The
 * parent gives its own pid, as it may have exited before the fork runs. */
int aka_gateway_main(pid_t parent, uint32_t index, int join_socket);

#endif
