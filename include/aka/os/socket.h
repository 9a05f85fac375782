/* What the kernel knows about a TCP connection's two directions. */
#ifndef AKA_OS_SOCKET_H
#define AKA_OS_SOCKET_H

#include "aka/base.h"

/* Both say yes when the kernel will not tell, which is the safe answer. */
bool aka_socket_has_unread(int fd);
bool aka_socket_has_unacknowledged(int fd);

/* The time since data was last sent, to within a clock tick, or AKA_NEVER. */
aka_us aka_socket_silent_us(int fd);

#endif
