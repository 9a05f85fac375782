/* SPDX-License-Identifier: Apache-2.0 */
/* prefork's loop calls no hook until it has accepted a connection. So a child
 * puts a Unix socket in the place of its listeners, and connects to it whenever
 * it wants that loop to come round. Nothing is ever read from it, so whoever
 * else may connect gains nothing. */
#ifndef AKA_CHILD_WAKEUP_H
#define AKA_CHILD_WAKEUP_H

/* These return 0 or an errno value. The first is for the parent, to see that
 * the system allows such a socket. */
int aka_wakeup_try(void);
int aka_wakeup_install(void);
int aka_wakeup_send(void);

#endif
