/* The calls that move a connection's bytes. */
#undef _FORTIFY_SOURCE /* its inline versions would clash with these */

#include "real.h"
#include "shim.h"

AKA_EXPORT ssize_t read(int fd, void *bytes, size_t size)
{
    ssize_t result = REAL(read)(fd, bytes, size);

    if (size > 0) {
        aka_conn_read(fd, bytes, result);
    }
    return result;
}
