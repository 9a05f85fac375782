/* SPDX-License-Identifier: Apache-2.0 */
/* Text in the shared state. It may lack its terminator and hold any byte. */
#ifndef AKA_SHARED_TEXT_H
#define AKA_SHARED_TEXT_H

#include "aka/str.h"

static inline void aka_text_store(_Atomic char *shared, const char *text,
                                  size_t size)
{
    size_t i = 0;

    for (; i < size - 1 && text[i]; i++) {
        AKA_STORE(&shared[i], text[i]);
    }
    AKA_STORE(&shared[i], '\0');
}

static inline void aka_text_load(char *text, const _Atomic char *shared,
                                 size_t size)
{
    size_t i = 0;

    for (char byte; i < size - 1 && (byte = AKA_LOAD(&shared[i])); i++) {
        text[i] = aka_printable(byte);
    }
    text[i] = '\0';
}

#endif
