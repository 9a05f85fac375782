/* SPDX-License-Identifier: Apache-2.0 */
#include "child/doorbell.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include "aka/os/listeners.h"
#include "common/channel.h"

static struct sockaddr_un name;
static socklen_t name_size;

/* With no name given, the kernel picks an abstract one. */
static int make(int *bell)
{
    name = (struct sockaddr_un){.sun_family = AF_UNIX};
    name_size = sizeof name;
    *bell = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*bell < 0
        || bind(*bell, (struct sockaddr *)&name, sizeof name.sun_family) != 0
        || getsockname(*bell, (struct sockaddr *)&name, &name_size) != 0
        || listen(*bell, 1) != 0) {
        return errno;
    }
    return aka_doorbell_ring();
}

int aka_doorbell_ring(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int error =
        fd < 0 || connect(fd, (struct sockaddr *)&name, name_size) ? errno : 0;

    aka_close(&fd);
    /* A full queue does as well. */
    return error == EAGAIN ? 0 : error;
}

int aka_doorbell_try(void)
{
    int bell;
    int error = make(&bell);

    aka_close(&bell);
    return error;
}

int aka_doorbell_install(void)
{
    int bell;
    int error = make(&bell);

    /* Those of other buckets are closed by now. */
    for (size_t i = 0; error == 0 && i < aka_gateways.listener_count; i++) {
        int listener = aka_gateways.listeners[i];

        if (aka_is_listener(listener) && dup3(bell, listener, O_CLOEXEC) < 0) {
            error = errno;
        }
    }
    aka_close(&bell);
    return error;
}
