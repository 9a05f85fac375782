/* The functions that the shim stands in front of. */
#ifndef AKA_REAL_H
#define AKA_REAL_H

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "aka/base.h"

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
    X(listen)                                                                  \
    X(poll)                                                                    \
    X(ppoll)                                                                   \
    X(read)                                                                    \
    X(shutdown)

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

/* Not declared before glibc 2.34. */
int close_range(unsigned first, unsigned last, int flags);
void closefrom(int first);

#endif
