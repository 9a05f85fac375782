/* SPDX-License-Identifier: Apache-2.0 */
/* The two APR calls that make up httpd's marker. APR is not linked. */
#include <dlfcn.h>
#include <errno.h>

#include "real.h"
#include "shim.h"

#define APR_SONAME "libapr-1.so.0"
#define APR_INCOMPLETE_READ 4096

struct apr_socket;

typedef int opt_set_fn(struct apr_socket *socket, int32_t option, int32_t on);
typedef int timeout_set_fn(struct apr_socket *socket, int64_t timeout_us);
typedef int os_sock_get_fn(int *fd, struct apr_socket *socket);

AKA_EXPORT opt_set_fn apr_socket_opt_set;
AKA_EXPORT timeout_set_fn apr_socket_timeout_set;

enum apr_call {
    OPT_SET,
    TIMEOUT_SET,
    OS_SOCK_GET,
    APR_CALLS
};

static const char *const names[APR_CALLS] = {
    "apr_socket_opt_set", "apr_socket_timeout_set", "apr_os_sock_get"};
static _Atomic(aka_any_fn *) functions[APR_CALLS];

/* The socket that this thread has set the option on, just now. */
static _Thread_local struct apr_socket *half_marked
    __attribute__((tls_model("initial-exec")));

/* A program that loads APR privately, with dlopen(), has its calls bound to us
 * all the same, and RTLD_NEXT does not reach there. The handle is kept, so
 * that the function stays mapped. */
__attribute__((cold)) static aka_any_fn *find_late(enum apr_call call)
{
    aka_any_fn *function = aka_find_function(RTLD_NEXT, names[call]);
    void *library;

    if (!function && (library = dlopen(APR_SONAME, RTLD_LAZY | RTLD_NOLOAD))) {
        function = aka_find_function(library, names[call]);
    }
    AKA_STORE(&functions[call], function);
    return function;
}

static aka_any_fn *find(enum apr_call call)
{
    aka_any_fn *function = AKA_LOAD(&functions[call]);

    return function ? function : find_late(call);
}

/* In httpd, APR is there from the start, and no hook has to look for it. */
__attribute__((constructor)) static void find_all(void)
{
    for (unsigned call = 0; call < APR_CALLS; call++) {
        AKA_STORE(&functions[call], aka_find_function(RTLD_NEXT, names[call]));
    }
}

int apr_socket_opt_set(struct apr_socket *socket, int32_t option, int32_t on)
{
    opt_set_fn *real = (opt_set_fn *)find(OPT_SET);

    half_marked = option == APR_INCOMPLETE_READ && on ? socket : NULL;
    return real ? real(socket, option, on) : ENOSYS;
}

int apr_socket_timeout_set(struct apr_socket *socket, int64_t timeout_us)
{
    timeout_set_fn *real = (timeout_set_fn *)find(TIMEOUT_SET);
    int fd;

    if (socket && socket == half_marked && aka_shim.recogniser
        && !aka_shim_needs_every_call()
        && ((os_sock_get_fn *)find(OS_SOCK_GET))(&fd, socket) == 0) {
        aka_httpd_marked(fd, timeout_us);
    }
    half_marked = NULL;
    return real ? real(socket, timeout_us) : ENOSYS;
}
