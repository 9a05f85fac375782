/* The calls that a server waits in. */
#undef _FORTIFY_SOURCE /* its inline versions would clash with these */

#include "real.h"
#include "shim.h"

AKA_EXPORT int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    int result;

    if (aka_shim.recogniser && timeout_ms > 0
        && aka_conn_poll(fds, count, timeout_ms * AKA_MS, &result)) {
        return result;
    }
    return REAL(poll)(fds, count, timeout_ms);
}

extern void __chk_fail(void) __attribute__((noreturn));
AKA_EXPORT int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms,
                          size_t size);

int __poll_chk(struct pollfd *fds, nfds_t count, int timeout_ms, size_t size)
{
    if (size / sizeof *fds < count) {
        __chk_fail();
    }
    return poll(fds, count, timeout_ms);
}
