/* SPDX-License-Identifier: Apache-2.0 */
#include "real.h"

#include <dlfcn.h>
#include <string.h>

static const char *const names[] = {
#define AKA_REAL_NAME(name) #name,
    AKA_REAL_TABLE(AKA_REAL_NAME)
#undef AKA_REAL_NAME
};

static _Atomic(aka_any_fn *) functions[AKA_REALS];

aka_any_fn *aka_find_function(void *handle, const char *name)
{
    void *address = dlsym(handle, name);
    aka_any_fn *function;

    if (!address) {
        (void)dlerror(); /* or the program would take the error for its own */
    }
    memcpy((void *)&function, (void *)&address, sizeof function);
    return function;
}

aka_any_fn *aka_real(enum aka_real_id id)
{
    aka_any_fn *function = AKA_LOAD(&functions[id]);

    if (!function) {
        function = aka_find_function(RTLD_NEXT, names[id]);
        AKA_STORE(&functions[id], function);
    }
    return function;
}

void aka_real_find_all(void)
{
    for (unsigned id = 0; id < AKA_REALS; id++) {
        aka_real((enum aka_real_id)id);
    }
}
