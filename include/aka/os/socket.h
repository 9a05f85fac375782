/* SPDX-License-Identifier: Apache-2.0 */
/* What the kernel knows about a TCP connection's two directions. */
#ifndef AKA_OS_SOCKET_H
#define AKA_OS_SOCKET_H

#include "aka/base.h"

/* The kernel's times are no more exact than this: two of its longest ticks. */
#define AKA_SOCKET_CLOCK_US (20 * AKA_MS)

/* Both say yes when the kernel will not tell, which is the safe answer. */
bool aka_socket_has_unread(int fd);
bool aka_socket_has_unacknowledged(int fd);

/* How long a connection that was just accepted had to wait for that, or 0 if
 * it was too brief to tell. */
aka_us aka_socket_queued_us(int fd);

/* The time since data was last sent, or AKA_NEVER if that is not known. */
aka_us aka_socket_quiet_us(int fd);

/* How many connections a listener's queue can hold. */
uint32_t aka_socket_backlog_max(int fd);

#endif
