/* SPDX-License-Identifier: Apache-2.0 */
/* The functions that the shim stands in front of. */
#ifndef AKA_REAL_H
#define AKA_REAL_H

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "aka/base.h"

/* There the waits have other names, which the table below does not know. */
#if defined(__USE_TIME_BITS64) && __TIMESIZE == 32
#error "on a 32-bit system, build the shim with a 32-bit time_t"
#endif

/* Marks an interposed function. Nothing else leaves the library. */
#define AKA_EXPORT __attribute__((visibility("default")))

#define AKA_REAL_TABLE(X)                                                      \
    X(accept)                                                                  \
    X(accept4)                                                                 \
    X(close)                                                                   \
    X(close_range)                                                             \
    X(closefrom)                                                               \
    X(dup2)                                                                    \
    X(dup3)                                                                    \
    X(epoll_ctl)                                                               \
    X(listen)                                                                  \
    X(poll)                                                                    \
    X(ppoll)                                                                   \
    X(pselect)                                                                 \
    X(read)                                                                    \
    X(readv)                                                                   \
    X(recv)                                                                    \
    X(recvfrom)                                                                \
    X(recvmsg)                                                                 \
    X(select)                                                                  \
    X(send)                                                                    \
    X(sendfile)                                                                \
    X(sendfile64)                                                              \
    X(sendmsg)                                                                 \
    X(sendto)                                                                  \
    X(shutdown)                                                                \
    X(write)                                                                   \
    X(writev)

enum aka_real_id {
#define AKA_REAL_ID(name) AKA_REAL_##name,
    AKA_REAL_TABLE(AKA_REAL_ID)
#undef AKA_REAL_ID
    AKA_REALS
};

typedef void aka_any_fn(void);

/* The constructor finds them all, so that no hook has to call the dynamic
 * linker, unless another library's constructor calls it first. */
void aka_real_find_all(void);
aka_any_fn *aka_real(enum aka_real_id id);

#define REAL(name) ((__typeof__(&(name)))aka_real(AKA_REAL_##name))

/* dlsym(), for functions. */
aka_any_fn *aka_find_function(void *handle, const char *name);

#if !__GLIBC_PREREQ(2, 34)
int close_range(unsigned first, unsigned last, int flags);
void closefrom(int first);
#endif

/* With large files, <sys/sendfile.h> would give both of these one name. */
ssize_t sendfile(int to, int from, void *offset, size_t size);
ssize_t sendfile64(int to, int from, void *offset, size_t size);

void __chk_fail(void) __attribute__((noreturn));

/* Ends a program that would overrun a buffer, as libc's fortified calls do. */
static inline void aka_check_room(size_t wanted, size_t room)
{
    if (wanted > room) {
        __chk_fail();
    }
}

#endif
