/* SPDX-License-Identifier: Apache-2.0 */
#include "loopback.h"

#include <netinet/in.h>

static char block[65536];

int loopback_listen(void)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    if (listener < 0
        || bind(listener, (const struct sockaddr *)&address, sizeof address)
               != 0
        || listen(listener, 64) != 0) {
        fail_msg("cannot listen");
    }
    return listener;
}

int loopback_dial(int listener)
{
    struct sockaddr_in address;
    socklen_t size = sizeof address;
    int client = socket(AF_INET, SOCK_STREAM, 0);

    if (client < 0
        || getsockname(listener, (struct sockaddr *)&address, &size) != 0
        || connect(client, (struct sockaddr *)&address, size) != 0) {
        fail_msg("cannot connect");
    }
    return client;
}

struct pair loopback_pair(void)
{
    int listener = loopback_listen();
    struct pair pair = {.client = loopback_dial(listener)};

    pair.server = accept(listener, NULL, NULL);
    close(listener);
    return pair;
}

void loopback_close(struct pair pair)
{
    close(pair.client);
    close(pair.server);
}

bool loopback_is_readable(int fd, int timeout_ms)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) == 1;
}

size_t loopback_fill(int fd)
{
    size_t total = 0;
    ssize_t sent;

    while ((sent = send(fd, block, sizeof block, MSG_DONTWAIT)) > 0) {
        total += (size_t)sent;
    }
    return total;
}

void loopback_read(int fd, size_t bytes)
{
    while (bytes > 0) {
        ssize_t got =
            read(fd, block, bytes < sizeof block ? bytes : sizeof block);

        assert_true(got > 0);
        bytes -= (size_t)got;
    }
}

bool loopback_ends(int fd)
{
    return loopback_is_readable(fd, UNIT_PATIENCE_MS)
           && read(fd, block, 1) == 0;
}
