/* SPDX-License-Identifier: Apache-2.0 */
/* Real TCP connections. These may be called only in the test's own thread. */
#ifndef AKA_LOOPBACK_H
#define AKA_LOOPBACK_H

#include "unit.h"

#include <sys/socket.h>
#include <unistd.h>

struct pair {
    int client;
    int server;
};

int loopback_listen(void);

int loopback_dial(int listener);

/* Through a listener of its own. */
struct pair loopback_pair(void);
void loopback_close(struct pair pair);

bool loopback_is_readable(int fd, int timeout_ms);

/* Writes until the kernel takes no more, and returns how much that was. */
size_t loopback_fill(int fd);
void loopback_read(int fd, size_t bytes);

/* Whether the next thing to be read is the end of file, once there is any. */
bool loopback_ends(int fd);

#endif
