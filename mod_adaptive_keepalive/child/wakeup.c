/* SPDX-License-Identifier: Apache-2.0 */
#include "child/wakeup.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/un.h>
#include <unistd.h>

#include "aka/os/listeners.h"
#include "common/channel.h"

static struct sockaddr_un name;
static socklen_t name_size;

/* With no name given, the kernel picks an abstract one. */
static int make(int *wakeup)
{
    name = (struct sockaddr_un){.sun_family = AF_UNIX};
    name_size = sizeof name;
    *wakeup = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*wakeup < 0
        || bind(*wakeup, (struct sockaddr *)&name, sizeof name.sun_family) != 0
        || getsockname(*wakeup, (struct sockaddr *)&name, &name_size) != 0
        || listen(*wakeup, 1) != 0) {
        return errno;
    }
    return aka_wakeup_send();
}

int aka_wakeup_send(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int error =
        fd < 0 || connect(fd, (struct sockaddr *)&name, name_size) ? errno : 0;

    aka_close(&fd);
    /* A full queue does as well. */
    return error == EAGAIN ? 0 : error;
}

int aka_wakeup_try(void)
{
    int wakeup;
    int error = make(&wakeup);

    aka_close(&wakeup);
    return error;
}

int aka_wakeup_install(void)
{
    int wakeup;
    int error = make(&wakeup);

    /* Those of other buckets are closed by now. */
    for (size_t i = 0; error == 0 && i < aka_gateways.listener_count; i++) {
        int listener = aka_gateways.listeners[i];

        if (aka_is_listener(listener)
            && dup3(wakeup, listener, O_CLOEXEC) < 0) {
            error = errno;
        }
    }
    aka_close(&wakeup);
    return error;
}
