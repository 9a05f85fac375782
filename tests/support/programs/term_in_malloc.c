/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Preloaded, this answers SIGRTMIN by raising SIGTERM while glibc's heap is
 * locked. malloc_stats() holds that lock while it writes to stderr.
 */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <signal.h>
#include <stdio.h>

static FILE *trap;
static void (*print_stats)(void);

static ssize_t terminate(void *cookie, const char *bytes, size_t length)
{
    (void)cookie;
    (void)bytes;
    raise(SIGTERM);
    return (ssize_t)length;
}

static void enter_malloc(int number)
{
    (void)number;
    stderr = trap;
    print_stats();
}

__attribute__((constructor)) static void install(void)
{
    const struct sigaction action = {.sa_handler = enter_malloc};

    trap = fopencookie(NULL, "w", (cookie_io_functions_t){.write = terminate});
    setvbuf(trap, NULL, _IONBF, 0);
    /* glibc's own, since a sanitizer has one that takes no such lock. */
    *(void **)&print_stats = dlsym(dlopen(LIBC_SO, RTLD_NOW), "malloc_stats");
    sigaction(SIGRTMIN, &action, NULL);
}
