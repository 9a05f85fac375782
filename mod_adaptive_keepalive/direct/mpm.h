/* SPDX-License-Identifier: Apache-2.0 */
/* What a direct connection does differently under each MPM. */
#ifndef AKA_DIRECT_MPM_H
#define AKA_DIRECT_MPM_H

#include "direct/connection.h"

struct aka_mpm_ops {
    /* In child_init. False leaves the child stock. */
    bool (*start)(apr_pool_t *pchild, server_rec *s);

    /* A connection has come, is about to be closed, and is being freed. */
    void (*open)(struct aka_direct *conn);
    void (*close)(struct aka_direct *conn);
    void (*forget)(struct aka_direct *conn);

    /* Where a connection would wait after the response that is starting. */
    enum aka_place (*place)(void);

    /* Returns when an idle connection has something to read, or with the error
     * that is to end it. NULL where it has no thread to wait on. */
    apr_status_t (*wait)(struct aka_direct *conn);
};

/* blocking.c. */
extern const struct aka_mpm_ops aka_prefork_ops;
extern const struct aka_mpm_ops aka_worker_ops;

#endif
