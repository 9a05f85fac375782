/* SPDX-License-Identifier: Apache-2.0 */
/* What happens as httpd starts, and as each of its children does. */
#ifndef AKA_STARTUP_H
#define AKA_STARTUP_H

/* startup.c: the parent sets up the state. */
void aka_startup_register(void);

/* child_init.c: a child joins it. */
void aka_child_register(void);

#endif
